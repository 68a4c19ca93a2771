"""Sweeps, fits and posteriors of a network with a response model."""
