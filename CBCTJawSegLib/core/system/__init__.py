"""What the operating system gives: safe files, locks, digests, threads and child processes."""
