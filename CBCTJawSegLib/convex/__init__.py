"""The paper's step 2: finds the most probable labels, given the patient-specific atlas and the scan."""
