"""Settings, run folders and the stages that fill them: all input and output of results."""
