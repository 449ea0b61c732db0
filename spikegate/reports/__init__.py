"""The reports and other files that a build writes."""
