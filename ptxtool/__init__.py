"""Check, run, verify and time hand-written NVIDIA PTX."""
