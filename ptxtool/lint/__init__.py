"""What ptxas says badly, and what it never says."""
