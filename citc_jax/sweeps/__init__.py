"""Many runs with one command: the plan, the stages, their status, and Slurm."""
