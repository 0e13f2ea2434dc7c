"""From a user's loss and data to a `Target`."""
