"""Rendering one identity, then publishing it or recording its failure.

The CLI, the Python API, the Blender sidebar and the service's workers all use these two functions.
"""

import dataclasses
from collections.abc import Generator, Sequence
from typing import Any

from nirvis.dataset.store import IdentityWriter
from nirvis.heads.sources import HeadSource, describe_origin, load_head_for_spec

from .events import IdentityWarning, PairsRendered
from .renderer import RenderedPair, Renderer


def render_identity(
    renderer: Renderer, source: HeadSource, writer: IdentityWriter, shot_indices: Sequence[int] | None = None
) -> Generator[IdentityWarning | PairsRendered]:
    """Render the pairs of the identity `writer.name`. Yield the head's warnings, then an event for each pair.

    The caller may stop after any event: the pairs that are written remain in the writer's directory.

    Args:
        shot_indices: The shots to render, after which the caller calls `finish_identity`. By default, all missing
            shots are rendered and the identity is published.

    Raises:
        InputError: The head is invalid.
        StorageError: The dataset cannot be written.
    """
    dataset, spec, name = writer.dataset, writer.dataset.spec, writer.name
    indices = writer.list_missing_indices() if shot_indices is None else shot_indices
    head = load_head_for_spec(source, name, spec)
    yield from (IdentityWarning(name, warning) for warning in head.warnings)
    origin, device_name = describe_origin(source, name, spec), renderer.get_engine(spec).device
    writer.write_header({"source": origin, "device": device_name, "attributes": head.attributes, "notes": head.notes})
    pairs = renderer.render_pairs(head, spec, name, indices, dataset.environment_cache_directory)
    for pair, index in zip(pairs, indices, strict=True):
        annotations = pair.passes if pair.mask is None else {**pair.passes, "masks": pair.mask}
        writer.write_pair(index, pair.images, annotations, create_shot_record(pair))
        yield PairsRendered(1)
    if shot_indices is None:
        writer.publish()


def finish_identity(writer: IdentityWriter, error: str | None = None) -> bool:
    """Record `error` as the identity's failure, or else publish the identity if it has all its pairs.

    Returns:
        True if this call published the identity.

    Raises:
        StorageError: The dataset cannot be written.
    """
    if error is not None:
        writer.discard()
        writer.dataset.record_failure(writer.name, error)
        return False
    if writer.list_missing_indices():
        return False
    writer.publish()
    return True


def create_shot_record(pair: RenderedPair) -> dict[str, Any]:
    """Return the entry of `shots.json` for `pair`."""
    camera, intrinsics = pair.camera, pair.camera.stored_intrinsics
    return {
        **dataclasses.asdict(pair.shot),
        "camera": {
            "position": camera.position.tolist(),
            "axes": camera.axes.tolist(),
            "principal_px": intrinsics.principal_px.tolist(),
            "focal_px": intrinsics.focal_px,
        },
        "landmarks": pair.landmarks.round(3).tolist(),
        **({"box": pair.box} if pair.box else {}),
    }
