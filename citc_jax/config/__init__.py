"""Settings, in groups of plain data. Making them starts no JAX and reads no file."""
