"""The golden vectors: their format, and how they are stored, built and verified."""
