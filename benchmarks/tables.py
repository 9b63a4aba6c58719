"""Markdown tables, in the format of docs/performance.md."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. Each row is flushed as soon as `rows` yields it."""
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
