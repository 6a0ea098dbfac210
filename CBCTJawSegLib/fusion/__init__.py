"""Step 1: from aligned atlases to one patient-specific atlas."""
