"""Adaptation of a VIS face model to NIR, from rendered pairs and unlabelled VIS photos."""
