"""The families of cases that a target is asked to run."""
