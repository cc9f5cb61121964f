"""What a target is asked to run: the families of cases, and the trials made of them."""
