"""The Python API. Import its names from `ptxtool` itself."""
