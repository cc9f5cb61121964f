"""The records that pass between the stages: cases, jobs, observations and reports."""
