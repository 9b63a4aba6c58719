"""Messages and progress bars. They go to standard error, so that standard output contains only results."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_CONSOLE = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def log_message(message: str) -> None:
    _CONSOLE.print(message)


def create_progress_bar(enabled: bool = True) -> Progress:
    """Return a transient progress bar, which is drawn only if `enabled` and standard error is a terminal."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=_CONSOLE, transient=True, disable=not (enabled and _CONSOLE.is_terminal))
