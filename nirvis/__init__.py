"""Render paired near-infrared (NIR) and visible (VIS) face images.

Example:
    >>> import nirvis
    >>> spec = nirvis.Spec(wavelength=940, pairs=8)
    >>> pairs = nirvis.render_pairs(nirvis.generate_head(seed=0, index=3), spec)
    >>> pairs.vis.shape, pairs.nir.shape
    ((8, 112, 112, 3), (8, 112, 112))
"""

import importlib
from typing import TYPE_CHECKING

from .errors import InputError, RenderError, StorageError
from .version import VERSION

__version__ = VERSION
__all__ = [
    "Head",
    "InputError",
    "PairBatch",
    "RenderError",
    "Spec",
    "StorageError",
    "__version__",
    "generate_head",
    "load_head",
    "render_dataset",
    "render_pairs",
]

if TYPE_CHECKING:
    from .config.spec import Spec
    from .heads.head import Head
    from .python_api import PairBatch, generate_head, load_head, render_dataset, render_pairs
else:
    # The other names are imported on first use, so that `import nirvis` loads neither NumPy nor OpenCV.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(".config.spec" if name == "Spec" else ".python_api", __name__), name)

    def __dir__() -> list[str]:
        return __all__
