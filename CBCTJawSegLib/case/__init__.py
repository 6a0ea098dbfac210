"""One case: a scan's identity, its result, and what a person has corrected. Nothing here loads numba."""
