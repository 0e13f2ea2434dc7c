"""gymnax environments: as finite worlds with exact regret, or as losses for `slt.sample`."""
