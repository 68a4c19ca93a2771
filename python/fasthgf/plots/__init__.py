"""Figures. Each function takes a result and returns its axes."""
