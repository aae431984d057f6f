"""Compares what a kernel wrote with its reference."""
