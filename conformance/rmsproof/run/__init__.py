"""`run`: a user's own problem, its reference trajectory, and a figure of it."""
