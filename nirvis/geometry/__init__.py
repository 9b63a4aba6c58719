"""Meshes, rasterization and alignment."""
