"""Tools that deal with the operating system: safe writing, locks, digests, threads and child processes."""
