"""Each output format of a report."""
