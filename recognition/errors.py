"""Errors specific to training."""


class DivergenceError(Exception):
    """The loss, a gradient or a weight became NaN or infinite."""
