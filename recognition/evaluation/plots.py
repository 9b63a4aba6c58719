"""Plots for the HTML reports."""

import base64
import io
from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def render_plot(draw: Callable[[Axes], None]) -> str:
    """Return what `draw` plots, as base64-encoded SVG."""
    figure, svg = Figure(figsize=(4.6, 3.8), layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
