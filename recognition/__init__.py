"""Training and evaluation of networks that match NIR faces to VIS faces. Requires the `train` extra.

Example:
    >>> import recognition
    >>> model = recognition.load_model("run/model.pt")
    >>> embeddings = model.embed_images(pairs.vis)  # (N, D), unit length
    >>> dataset = recognition.FaceDataset("out")  # a torch Dataset
"""

import signal
import sys

# `python -m recognition.X` imports this package while sys.argv[0] is "-m". Until `run_command` takes over, Ctrl-C
# must end the process without the traceback of an interrupted import. A shell's background job ignores SIGINT.
if (
    sys.argv[:1] == ["-m"]
    and sys.orig_argv[-len(sys.argv)].removeprefix("-m").startswith("recognition.")
    and signal.getsignal(signal.SIGINT) is signal.default_int_handler
):
    signal.signal(signal.SIGINT, signal.SIG_DFL)

import importlib
import os
from typing import TYPE_CHECKING, Any

# ONNX Runtime reads this variable when it is imported, which torch.onnx can also do.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from .adaptation.run import adapt_model
    from .data.dataset import FaceDataset, FaceSample
    from .data.generated import GeneratedFaceDataset, IdentitySample
    from .models.loading import load_model
    from .models.model import Model

__all__ = ["FaceDataset", "FaceSample", "GeneratedFaceDataset", "IdentitySample", "Model", "adapt_model", "load_model"]

# Imported on first access: PyTorch takes seconds to import, and `--help` must not wait for it.
_EXPORT_MODULES = {
    "FaceDataset": ".data.dataset",
    "FaceSample": ".data.dataset",
    "GeneratedFaceDataset": ".data.generated",
    "IdentitySample": ".data.generated",
    "Model": ".models.model",
    "adapt_model": ".adaptation.run",
    "load_model": ".models.loading",
}

if not TYPE_CHECKING:  # a visible __getattr__ would make type checkers accept any misspelled name

    def __getattr__(name: str) -> Any:
        if name not in _EXPORT_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            module = importlib.import_module(_EXPORT_MODULES[name], __name__)
        except ModuleNotFoundError as error:
            error.add_note(f"recognition.{name} needs the train extra: `pip install '.[train]'` in a clone of nirvis.")
            raise
        return getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
