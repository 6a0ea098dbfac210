"""Step 2: the most probable labels given the patient-specific atlas and the scan's own grey values."""
