"""A task handler for the tests of the supervisor and the pool. Child processes import it by name."""

import os
import signal
import tempfile
import time
from pathlib import Path

from nirvis.errors import InputError, StorageError
from nirvis.pipeline.child import get_shared_value


def create_handler():
    return handle_task


def fail_initialization():
    raise InputError("No GPU was found.")


def handle_task(task):
    match task:
        case Path() if not task.exists():  # crashes on the first attempt only
            task.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            yield "started"
            time.sleep(600)
        case "slow":
            for step in range(5):
                time.sleep(0.3)
                yield step
        case "invalid":
            raise InputError("a.obj is empty.")
        case "bug":
            raise KeyError("uv")
        case "disk full":
            raise StorageError("The disk is full.")
        case "describe":
            os.write(1, b"output from C\n")
            yield os.getpid(), Path(tempfile.gettempdir()), get_shared_value()
        case "gpu":
            yield os.environ["CUDA_VISIBLE_DEVICES"]
            time.sleep(600)  # leaves the other tasks to the other processes
        case _:
            yield "result"
