"""Distributions of y given its linear predictors. They know no sampler."""
