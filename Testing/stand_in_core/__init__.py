"""A quick stand-in for the numerical core, for the tests of libraries, batches and validation."""
