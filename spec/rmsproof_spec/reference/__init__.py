"""The reference trajectory: exact, or to any number of correctly rounded digits."""
