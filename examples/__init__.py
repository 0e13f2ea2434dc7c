"""Short programs to start your own from. The tests run them."""
