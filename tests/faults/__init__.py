"""Many tenants' turns under random faults, with every feature at once: python -m tests.faults --help."""
