"""The files of a result folder, as both the readers and the writers know them."""
