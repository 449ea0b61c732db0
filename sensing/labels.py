"""The labels that are not activities."""

NO_ACTIVITY = "no activity"  # of the background class, and of a sample that is idle
