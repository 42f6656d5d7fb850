"""The Gaussian core: conditioning a row, and conjugate updates."""
