"""numba, and a number type that holds eight walkers."""
