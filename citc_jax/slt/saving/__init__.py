"""Long runs: their progress, their files, and their resumption."""
