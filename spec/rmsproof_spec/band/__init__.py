"""The rounding model, the band that it gives a run, and the rule that judges by it."""
