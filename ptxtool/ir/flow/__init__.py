"""Control flow and data flow within one routine, in time close to linear in its length."""
