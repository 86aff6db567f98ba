"""The sections of a sweep's report, a file each."""
