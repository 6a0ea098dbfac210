"""Judging a scan before it is segmented, and the result after, by their own evidence."""
