"""Run folders and their files: the only code that reads or writes results."""
