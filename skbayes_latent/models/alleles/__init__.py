"""Allele frequencies."""
