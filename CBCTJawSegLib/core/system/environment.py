"""Environment variables for the processes that we start. They must be set before numpy is imported."""

ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
"""Our work gives BLAS one thread anyway. Without this, numpy and scipy each start a thread for every core as
they load, and those keep the cores busy for a while."""
