"""The notices that every report and picture carries."""

DISCLAIMER = "Research software, not a medical device."
SIMULATED = "SIMULATED scan, generated from the head model: not a patient."
CANAL_NOTICE = "The canals' tracing has hardly been validated. Check them slice by slice before any planning."
