"""The HTML report: a single file with embedded plots."""

from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes

from nirvis.io.files import write_atomic, write_versioned_json

from .plots import render_plot
from .report_directory import PAGE_NAME, RESULTS_FORMAT, RESULTS_NAME, describe_subject, validate_report_directory
from .results import EvaluationResult
from .scoring import HISTOGRAM_BIN_EDGES
from .tables import build_summary_notes, build_summary_tables
from .tsne import compute_tsne


def write_report(output_directory: Path, summary: dict[str, Any], results: list[EvaluationResult]) -> Path:
    """Write `results.json` and `report.html` into an existing directory, and return the path of `report.html`.

    Raises:
        InputError: `validate_report_directory` rejects the directory.
    """
    model_path, data_path = Path(summary["model"]), Path(summary.get("pairs") or summary["data"])
    validate_report_directory(output_directory, model_path, data_path)
    write_versioned_json(
        output_directory / RESULTS_NAME, summary | describe_subject(model_path, data_path), RESULTS_FORMAT
    )
    plots = {
        "ROC": render_plot(partial(_plot_roc, results=results)),
        "Similarity of pairs": render_plot(partial(_plot_histograms, results=results)),
    }
    if results[0].tsne_samples:
        plots["t-SNE of up to ten identities"] = render_plot(partial(_plot_tsne, results=results))
    environment = jinja2.Environment(loader=jinja2.PackageLoader("recognition", "evaluation"), autoescape=True)
    page = environment.get_template("report.html").render(
        summary=summary, tables=build_summary_tables(summary), notes=build_summary_notes(summary), plots=plots
    )
    report_path = output_directory / PAGE_NAME
    write_atomic(report_path, page.encode(errors="replace"))
    return report_path


def _plot_roc(axes: Axes, results: list[EvaluationResult]) -> None:
    for result in results:
        axes.plot(*result.scores.roc, color="C0", alpha=1 if len(results) == 1 else 0.5)
    axes.set(xscale="log", xlabel="False accept rate", ylabel="Verification rate")
    axes.grid(alpha=0.3)


def _plot_histograms(axes: Axes, results: list[EvaluationResult]) -> None:
    genuine_counts = np.sum([result.scores.genuine_histogram for result in results], axis=0)
    impostor_counts = np.sum([result.scores.impostor_histogram for result in results], axis=0)
    for label, counts in (("Impostor", impostor_counts), ("Genuine", genuine_counts)):
        axes.stairs(counts / max(counts.sum(), 1), HISTOGRAM_BIN_EDGES, fill=True, alpha=0.6, label=label)
    axes.set(xlabel="Cosine similarity", ylabel="Fraction of pairs", xticks=[-1, -0.5, 0, 0.5, 1])
    axes.legend(loc="upper left")


def _plot_tsne(axes: Axes, results: list[EvaluationResult]) -> None:
    axes.set(xticks=[], yticks=[])
    samples = results[0].tsne_samples
    if len(samples) < 3:
        return
    _, color_indices = np.unique([sample.label for sample in samples], return_inverse=True)
    colors = np.char.add("C", color_indices.astype(str))
    spectra = np.array([sample.spectrum for sample in samples])
    points = compute_tsne(np.array([sample.embedding for sample in samples]), perplexity=min(15, len(samples) / 3))
    for spectrum, marker in (("nir", "o"), ("vis", "x")):
        if (mask := spectra == spectrum).any():
            axes.scatter(points[mask, 0], points[mask, 1], c=colors[mask], marker=marker, s=24)
            axes.scatter([], [], c="black", marker=marker, s=24, label=spectrum.upper())
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
