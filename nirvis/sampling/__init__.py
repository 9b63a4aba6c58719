"""Seeded sampling of shots and appearance."""
