"""The two places where a job can run."""
