"""What only the assembled kernel shows, such as spills: one rule a file."""
