"""The terminal output of commands: plain-text lines and a progress bar."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from nirvis.pipeline.pool import TaskResult

_LOG_INTERVAL_S = 10
_UPDATE_INTERVAL_S = 0.1

# File names must not be parsed as markup, and paths must not be wrapped.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextlib.contextmanager
def show_progress(total: int, unit: str, completed: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield a function that advances it. Without a terminal, log a line periodically."""
    columns = (BarColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=stdout, refresh_per_second=4, disable=not stdout.is_terminal) as progress:
        task_id = progress.add_task(f"{completed:,}/{total:,} {unit}", total=total, completed=completed)
        task, last_log_time = progress.tasks[0], time.monotonic()
        last_update_time, pending_count = 0.0, 0

        def advance_progress(step_count: int) -> None:
            nonlocal last_log_time, last_update_time, pending_count
            pending_count += step_count
            now = time.monotonic()
            # Rich computes the speed from up to 1,000 samples, which is too slow to do for every pair.
            if now - last_update_time < _UPDATE_INTERVAL_S and task.completed + pending_count < total:
                return
            progress.advance(task_id, pending_count)
            last_update_time, pending_count = now, 0
            line = f"{int(task.completed):,}/{total:,} {unit}"
            if speed := task.speed:
                line += f", {speed:.1f} {unit}/s, {format_duration(task.time_remaining or 0)} left"
            progress.update(task_id, description=line)
            if not stdout.is_terminal and now - last_log_time > _LOG_INTERVAL_S:
                stdout.print(line)
                last_log_time = now

        yield advance_progress


def _print_messages(result: TaskResult) -> None:
    for message in filter(None, [*result.events, result.error]):
        stderr.print(message)


def report_results(
    results: Generator[TaskResult], total: int, unit: str, print_result: Callable[[TaskResult], None] = _print_messages
) -> int:
    """Show the progress of `results`, pass each one to `print_result`, and return the number of failures."""
    failed_count = 0
    with contextlib.closing(results), show_progress(total, unit) as advance_progress:
        for result in results:
            print_result(result)
            failed_count += result.error is not None
            advance_progress(1)
    return failed_count
