"""Image files, atomic writes and paths."""
