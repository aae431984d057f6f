"""What ptxas accepts and never mentions: one rule a file."""
