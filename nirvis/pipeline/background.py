"""The child process in which the Python API loads and renders heads.

Blender replaces the scene, logs to stdout, can crash on a bad file and makes later forks hang. A child process keeps
all of that away from the caller, and has the thread settings with which datasets are rendered.
"""

import atexit
import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from nirvis.errors import InputError, RenderError

from .child import TaskHandler
from .supervisor import SupervisedProcess


class _BackgroundProcess:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process = SupervisedProcess(_create_handler)


def run_in_background(function: Callable[[], Iterable[Any]], timeout_s: float) -> list[Any]:
    """Call the picklable generator `function` in the child process, which later calls reuse, and return its items.

    Raises:
        InputError: `function` raised it.
        RenderError: `function` raised another exception, crashed the process, or yielded nothing for `timeout_s`.
    """
    background = _get_background_process(os.getpid())
    with background.lock:
        *items, outcome = background.process.run(function, timeout_s)
    if outcome.error is not None:
        raise (InputError if outcome.status == "rejected" else RenderError)(outcome.error)
    return items


@functools.cache
def _get_background_process(owner_pid: int) -> _BackgroundProcess:
    """Return the child of the process `owner_pid`. A fork, such as a data loader's worker, needs its own."""
    background = _BackgroundProcess()

    @atexit.register
    def stop_process() -> None:
        if os.getpid() == owner_pid:
            background.process.stop()

    return background


def _create_handler() -> TaskHandler:
    return lambda function: function()
