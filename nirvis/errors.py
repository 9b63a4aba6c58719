"""Exceptions whose messages are shown to users."""

import contextlib
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path


class InputError(Exception):
    """Invalid input. The message is one line that names the file or parameter, the cause and the fix."""


class StorageError(Exception):
    """A full or unwritable disk. It is not an identity's failure, so the work can resume once the disk is fixed."""


class RenderError(Exception):
    """A render that failed although its input was valid, for example because its process crashed."""


def describe_failure(error: Exception) -> str:
    """Return the message of `error`, prefixed with its type unless it was written for users."""
    is_user_facing = isinstance(error, InputError | StorageError | RenderError)
    return str(error) if is_user_facing else f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to a `StorageError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror or error}.") from error


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Check that the optional dependencies of a feature are installed, without importing them.

    Args:
        extra: The extra in `pyproject.toml` that installs `modules`.
        feature: The subject of the error message, such as "nirvis worker".
        modules: Top-level module names.

    Raises:
        InputError: One of `modules` is not installed.
    """
    for module in modules:
        if not sys.modules.get(module) and not find_spec(module):
            python_note = ", on Python 3.13: bpy supports no other version" if module == "bpy" else ""
            raise InputError(
                f"{feature} needs the {extra} extra, and {module} is not installed. "
                f"Run `pip install '.[{extra}]'` in a clone of nirvis{python_note}."
            )
