"""The Cycles render engine: its scene, materials and lights."""
