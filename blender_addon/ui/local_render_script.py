"""The main script of the background Blender process. It runs a render job, and writes its events to stdout.

No extension is enabled in that process, so the script imports this extension and its wheels by path.
"""

import importlib.util
import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PACKAGE_NAME = "blender_addon"


def _exit_with_parent() -> None:
    os.read(0, 1)  # returns when the parent's end of the pipe closes
    os._exit(1)


def _import_extension_module(name: str) -> Any:
    if _PACKAGE_NAME not in sys.modules:
        module_spec: Any = importlib.util.spec_from_file_location(
            _PACKAGE_NAME, Path(__file__).parents[1] / "__init__.py"
        )
        sys.modules[_PACKAGE_NAME] = importlib.util.module_from_spec(module_spec)
    return importlib.import_module(f"{_PACKAGE_NAME}.{name}")


def _run_job(request: dict[str, Any]) -> Iterator[object]:
    """Yield the source's warnings as strings, and then the job's events."""
    from nirvis.config.spec import Spec
    from nirvis.pipeline.job import RenderJob

    _import_extension_module("readers").register_mesh_readers()
    engine = _import_extension_module("cycles.factory").create_cycles_engine(request["device"], 0)
    job = RenderJob(Path(request["output_directory"]), Spec().apply_overrides(request["spec"]), engine=engine)
    # After the imports: on Windows, a thread that blocks on stdin also blocks the loading of DLLs.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    yield from job.warnings
    yield from job.run()


def main() -> None:
    request = json.loads(os.environ["NIRVIS_RENDER_REQUEST"])
    sys.path.insert(0, request["wheel_directory"])
    from nirvis.engines.process import silence_output
    from nirvis.errors import describe_failure
    from nirvis.pipeline.child import STREAM_HEADER, TaskOutcome, write_message

    event_stream = os.fdopen(os.dup(1), "wb")
    silence_output()
    event_stream.write(b"\n" + STREAM_HEADER)
    try:
        for event in _run_job(request):
            write_message(event_stream, event)
    except Exception as error:
        write_message(event_stream, TaskOutcome("failed", describe_failure(error)))
    os._exit(0)


if __name__ == "__main__":
    main()
