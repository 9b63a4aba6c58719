"""The entry point of the `nirvis` command. It imports the commands only once it handles Ctrl-C."""

import signal
import sys

EXIT_INCOMPLETE = 1
EXIT_REJECTED = 2
EXIT_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    """Run the command in `sys.argv`, and exit without a traceback on Ctrl-C and on errors in the input."""
    is_interrupted = False

    def handle_interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell's background job ignores SIGINT
        signal.signal(signal.SIGINT, handle_interrupt)
    try:
        _run_command()
    except BaseException:
        # An extension module that is interrupted while it loads raises ImportError, not KeyboardInterrupt.
        if is_interrupted:
            sys.exit(EXIT_INTERRUPTED)
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is handle_interrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C during the shutdown would print a traceback too


def _run_command() -> None:
    from nirvis.errors import InputError, StorageError

    from .app import app

    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EXIT_REJECTED)
    except StorageError as error:
        print(f"Error: {error} Fix that and run the same command again: it resumes.", file=sys.stderr)
        sys.exit(EXIT_INCOMPLETE)
