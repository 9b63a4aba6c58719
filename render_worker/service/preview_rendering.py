"""The part of a preview that runs in the child process."""

import base64
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nirvis.config.spec import Device, Spec
from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.heads.sources import load_head_for_spec, open_source
from nirvis.io.images import convert_to_float, encode_png, encode_srgb, quantize_image
from nirvis.pipeline.renderer import Renderer

_SOFT_TIMEOUT_S = 6  # no further identity is started after this time, once one is complete


@dataclass(frozen=True)
class PreviewTask:
    """Asks for the first `pair_count` pairs of each of `identities`."""

    spec: Spec
    identities: list[str]
    pair_count: int
    sandbox_root: Path | None  # the heads' files must be inside this directory


class PreviewHandler:
    """Yields one JSON object per identity, with the fields of the API's `PreviewIdentity`."""

    def __init__(self, device: Device, thread_count: int) -> None:
        self._renderer = Renderer(device, thread_count)

    def __call__(self, task: PreviewTask) -> Iterator[dict[str, Any]]:
        spec, source = task.spec, open_source(task.spec, task.sandbox_root)
        self._renderer.get_engine(spec)  # its start-up does not count against the soft timeout
        deadline = time.monotonic() + _SOFT_TIMEOUT_S
        for name in task.identities:
            try:
                head = load_head_for_spec(source, name, spec)
            except InputError as error:
                yield {"identity": name, "pairs": [], "warning": None, "error": str(error)}
                continue
            pairs = [
                {spectrum: _encode_data_url(image, spec) for spectrum, image in pair.images.items()}
                for pair in self._renderer.render_pairs(head, spec, name, range(task.pair_count))
            ]
            yield {"identity": name, "pairs": pairs, "warning": " ".join(head.warnings) or None, "error": None}
            if time.monotonic() > deadline:
                return


def _encode_data_url(image: Array, spec: Spec) -> str:
    if spec.sensor.encoding == "linear16":
        image = quantize_image(encode_srgb(convert_to_float(image)))
    return f"data:image/png;base64,{base64.b64encode(encode_png(image)).decode()}"
