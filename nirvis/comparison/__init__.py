"""Comparison of rendered NIR images with real ones."""
