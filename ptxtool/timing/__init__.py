"""Turns bursts of samples into a time that can be trusted."""
