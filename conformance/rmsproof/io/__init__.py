"""Files and terminals: reading what users typed, and writing without loss."""
