"""Whether scans are what a model knows: their background, size, sequences and midline."""
