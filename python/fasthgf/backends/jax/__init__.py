"""Runs scans with JAX."""
