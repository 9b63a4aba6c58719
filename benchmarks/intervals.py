"""Confidence intervals over the seeds of an experiment."""

import numpy as np
from scipy import stats


def compute_half_width(values: np.ndarray) -> float:
    """Return the half-width of the 95% Student interval of the mean."""
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def format_interval(values: np.ndarray) -> str:
    return f"{values.mean():.2f}" + (f" ± {compute_half_width(values):.2f}" if len(values) > 1 else "")
