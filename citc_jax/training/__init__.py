"""Training a run, and evaluating its checkpoints."""
