"""The dentist's work-up: the tooth chart, implant sites, and buried teeth."""
