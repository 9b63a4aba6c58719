"""The results of an adaptation, for the terminal and as one HTML file."""

import functools
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes

from nirvis.io.files import write_atomic
from recognition.evaluation.metrics import REPORTED_FARS
from recognition.evaluation.plots import render_plot
from recognition.evaluation.tables import Table, print_table

from .results import TITLES
from .validation import MIN_AGREEMENT

_VARIANT_LABELS = {"before": "Original", "after": "Adapted", "old_templates": "Adapted, on old templates"}
_SKIN_TONE_ORDER = ("very light", "light", "intermediate", "tan", "brown", "dark")


def print_results(results: dict[str, Any]) -> None:
    print_table(_build_summary_table(results))
    print_table(_build_threshold_table(results))
    print("\n".join(_list_findings(results)))


def write_report(path: Path, results: dict[str, Any]) -> None:
    """Write the content of `results.json` as a page with embedded plots."""
    sections = [
        {
            "title": TITLES[name],
            "comparison": comparison,
            "plot": render_plot(functools.partial(_plot_roc, comparison)),
            "table": _build_comparison_table(comparison),
        }
        for name, comparison in results["comparisons"].items()
    ]
    template_directories = [Path(__file__).parent, Path(__file__).parents[1] / "evaluation"]
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(template_directories), autoescape=True)
    page = environment.get_template("adaptation.html").render(
        results=results,
        findings=_list_findings(results),
        summary=_build_summary_table(results),
        thresholds=_build_threshold_table(results),
        sections=sections,
        skin_tones=_build_skin_tone_table(results),
        history=_build_history_table(results),
        min_agreement=MIN_AGREEMENT,
    )
    write_atomic(path, page.encode(errors="replace"))


def _list_findings(results: dict[str, Any]) -> list[str]:
    agreement = f"a photo's two embeddings have a mean cosine of {results['agreement']:.3f}"
    findings = [
        f"On held-out VIS photos, the adapted model is at most {results['tolerance']:g} points worse than before.",
        f"Templates enrolled with the original model still match: {agreement}. Set the threshold again."
        if results["old_templates_match"]
        else f"Enrol again: templates of the original model match worse than the tolerance allows, and {agreement}.",
    ]
    if results["strength"] < 1:
        findings.append(f"To stay within the tolerance, only {results['strength']:.0%} of the adaptation is applied.")
    if not results["test_path"]:
        findings.append("No real NIR image was scored. Repeat the command with --test to do that; it does not retrain.")
    return findings


def _build_summary_table(results: dict[str, Any]) -> Table:
    rows = []
    for name, comparison in results["comparisons"].items():
        before, after = comparison["before"]["rate"], comparison["after"]["rate"]
        low, high = (100 * value for value in comparison["change_interval"])
        change = f"{100 * (after - before):+.1f} ({low:+.1f} to {high:+.1f})"
        rows.append([TITLES[name], _format_far(comparison["far"]), f"{before:.1%}", f"{after:.1%}", change])
    return Table(["True accept rate", "FAR", "Original", "Adapted", "Change (95% interval)"], rows)


def _build_threshold_table(results: dict[str, Any]) -> Table:
    rows = []
    for comparison, entry in results["thresholds"].items():
        cosines = (entry["cosines"].get(str(far)) for far in REPORTED_FARS)
        cells = ("too few pairs" if cosine is None else f"{cosine:.3f}" for cosine in cosines)
        rows.append([comparison.upper(), *cells, entry["source"]])
    return Table(["Threshold", *(f"FAR {_format_far(far)}" for far in REPORTED_FARS), "Measured on"], rows)


def _build_comparison_table(comparison: dict[str, Any]) -> Table:
    variants = [comparison[name] for name in _VARIANT_LABELS]
    rows = [
        ["Rank-1", *(f"{variant['rank1']:.1%}" for variant in variants)],
        ["d′", *(f"{variant['d_prime']:.2f}" for variant in variants)],
    ]
    for far in REPORTED_FARS:
        if variants[0]["thresholds"][str(far)] is not None:
            suffix = f"at FAR {_format_far(far)}"
            rows.append([f"True accept rate {suffix}", *(f"{item['rates'][str(far)]:.1%}" for item in variants)])
            rows.append([f"Threshold {suffix}", *(f"{item['thresholds'][str(far)]:.3f}" for item in variants)])
    intervals = ("{:.1%} to {:.1%}".format(*variant["interval"]) for variant in variants)
    rows.append([f"95% interval of the rate at FAR {_format_far(comparison['far'])}", *intervals])
    return Table(["", *_VARIANT_LABELS.values()], rows)


def _build_skin_tone_table(results: dict[str, Any]) -> Table:
    groups = results["skin_tones"]
    rows = []
    for tone in filter(groups.__contains__, dict.fromkeys([*_SKIN_TONE_ORDER, *groups])):
        true_rates, false_rates = zip(groups[tone]["before"], groups[tone]["after"], strict=True)
        cells = [*(f"{rate:.1%}" for rate in true_rates), *(f"{rate:.2%}" for rate in false_rates)]
        rows.append([tone, str(groups[tone]["people"]), *cells])
    columns = ["True accepts, original", "Adapted", "False accepts in the group, original", "Adapted"]
    return Table(["Skin tone", "People", *columns], rows)


def _build_history_table(results: dict[str, Any]) -> Table:
    names = [name for name in results["comparisons"] if all(name in row for row in results["history"])]
    rows = [[str(row["step"]), *(f"{row[name]:.1%}" for name in names)] for row in results["history"]]
    return Table(["Step", *(TITLES[name] for name in names)], rows)


def _plot_roc(comparison: dict[str, Any], axes: Axes) -> None:
    styles = {"before": ("0.5", "-"), "after": ("C0", "-"), "old_templates": ("C1", ":")}
    for name, (color, line_style) in styles.items():
        axes.plot(*comparison[name]["roc"], color=color, linestyle=line_style, label=_VARIANT_LABELS[name])
    axes.set(xscale="log", xlabel="False accept rate", ylabel="True accept rate")
    axes.set_ylim(min(axes.get_ylim()[0], 0.98), 1.002)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")


def _format_far(far: float) -> str:
    return f"{100 * far:g}%"
