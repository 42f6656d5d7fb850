"""Designs, outcomes and their moves."""
