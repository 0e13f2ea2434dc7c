"""LLC estimates at checkpoints, and the studies that are made of them."""
