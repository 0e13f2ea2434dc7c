"""Many runs with one command: the grid, the plan, the stages, their status, and Slurm."""
