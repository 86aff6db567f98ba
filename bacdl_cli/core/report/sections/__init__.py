"""The sections of a report, one to a file."""
