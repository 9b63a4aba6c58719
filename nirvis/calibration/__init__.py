"""Fitting the camera settings of a spec to real NIR photos."""
