"""Runs the method's steps in order: from a scan to a result, and from a file to a result folder."""
