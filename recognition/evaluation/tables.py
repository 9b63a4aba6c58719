"""Formatting a summary as tables and notes, for both the terminal and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import rich.box
import rich.table
from rich.console import Console


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


def print_table(table: Table) -> None:
    columns = (rich.table.Column(name, overflow="fold") for name in table.columns)
    rich_table = rich.table.Table(*columns, box=rich.box.SIMPLE_HEAD)
    for row in table.rows:
        rich_table.add_row(*row)
    Console(markup=False, emoji=False).print(rich_table)


def print_summary(summary: dict[str, Any]) -> None:
    for table in build_summary_tables(summary):
        print_table(table)
    print("\n".join(build_summary_notes(summary)))


def build_summary_tables(summary: dict[str, Any]) -> list[Table]:
    """Return the table of folds or of the pair accuracy, that of the thresholds, and one for each group attribute."""
    if "accuracy" in summary:
        accuracy = _format_percent(summary["accuracy"], summary["accuracy_std"])
        row = [str(summary["genuine_pairs"]), str(summary["impostor_pairs"]), accuracy, f"{summary['threshold']:.4f}"]
        return [
            Table(["Genuine pairs", "Impostor pairs", "Accuracy", "Threshold"], [row]),
            _build_threshold_table(summary),
        ]
    fold_rows = [
        [str(fold["fold"]), str(fold["gallery"]), str(fold["probes"]), *map(_format_percent, _get_rates(fold))]
        for fold in summary["folds"]
    ]
    if len(fold_rows) > 1:
        fold_rows.append(["Mean", "", "", *map(_format_percent, _get_rates(summary), _get_rates(summary, "_std"))])
    far_columns = [f"VR@FAR={100 * float(far):g}%" for far in summary["vr_at_far"]]
    tables = [Table(["Fold", "Gallery", "Probes", "Rank-1", *far_columns], fold_rows), _build_threshold_table(summary)]
    for attribute, groups in summary["groups"].items():
        columns = [
            attribute.replace("_", " ").capitalize(),
            "Identities",
            "Probes",
            "Rank-1",
            "VR",
            "FAR within the group",
        ]
        group_rows = [
            [
                name.replace("_", " "),
                str(group["people"]),
                str(group["probes"]),
                *(_format_percent(group[metric]) for metric in ("rank1", "vr", "far")),
            ]
            for name, group in groups.items()
        ]
        tables.append(Table(columns, group_rows))
    return tables


def build_summary_notes(summary: dict[str, Any]) -> list[str]:
    """Return the sentences that explain the tables."""
    folds = [summary] if "accuracy" in summary else summary["folds"]
    notes = [f"{summary['comparison']}. Rates are in percent. A pair is accepted if its cosine exceeds the threshold."]
    if "accuracy" in summary:
        notes.append("Each fold's accuracy is measured at the threshold that is best on the other folds.")
    if len(list_names := summary.get("lists", [])) == 2:
        notes.append(f"The lists are {' and '.join(list_names)}, with {folds[0]['people']} identities.")
    if summary["protocol"] == "oulu" and list_names and list_names[0].lower().endswith(".csv"):
        notes.append(
            "They include the training identities. For a model that was fine-tuned on them, pass --fine-tuned."
        )
    if summary.get("groups"):
        notes.append("Each group's VR and FAR are measured at the threshold for an overall FAR of 1%.")
    if None in summary["vr_at_far"].values():
        pair_count = min(fold["impostor_pairs"] for fold in folds)
        notes.append(f"A FAR below 1 in the {pair_count:,} impostor pairs is not measurable, and is not reported.")
    if undetected_count := max(fold["no_face"] for fold in folds):
        count = f"up to {undetected_count} per fold" if len(folds) > 1 else str(undetected_count)
        notes.append(f"Images without a detected face count as misses: {count}.")
    if unenrolled_count := max(fold.get("probes_without_gallery", 0) for fold in folds):
        notes.append(f"Probes of identities without a gallery image are used only as impostors: {unenrolled_count}.")
    return notes


def _build_threshold_table(summary: dict[str, Any]) -> Table:
    rows = []
    for far, threshold in summary["threshold_at_far"].items():
        text = "too few pairs" if threshold is None else f"{threshold:.4f}"
        if threshold is not None and "threshold_at_far_std" in summary and len(summary["folds"]) > 1:
            text += f" ± {summary['threshold_at_far_std'][far]:.4f}"
        rows.append([f"{100 * float(far):g}%", text, _format_percent(summary["vr_at_far"][far])])
    return Table(["FAR", "Cosine threshold", "VR"], rows)


def _format_percent(fraction: float | None, deviation: float | None = None) -> str:
    if fraction is None:
        return "too few pairs"
    return f"{100 * fraction:.2f}" + ("" if deviation is None else f" ± {100 * deviation:.2f}")


def _get_rates(metrics: dict[str, Any], suffix: str = "") -> list[float | None]:
    return [metrics[f"rank1{suffix}"], *metrics[f"vr_at_far{suffix}"].values()]
