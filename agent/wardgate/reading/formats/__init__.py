"""Each kind of file, as batches of cells."""
