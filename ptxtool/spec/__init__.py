"""YAML specs: loading them, and turning their cases into jobs."""
