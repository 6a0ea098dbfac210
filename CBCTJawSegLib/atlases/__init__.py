"""The user's own atlases: labelled scans, kept in a library."""
