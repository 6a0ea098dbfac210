"""The paper's step 1: fuses the registered atlases into one patient-specific atlas."""
