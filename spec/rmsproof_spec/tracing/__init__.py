"""Speed, not specification: a rule's operations recorded once, to be run many times."""
