"""Estimates of the disk space and the CPU time that a spec needs."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from nirvis.config.quality import QUALITY_PRESETS
from nirvis.config.spec import Spec
from nirvis.errors import InputError
from nirvis.heads.sources import get_source_kind

# The storage figures are our own estimates for a file system with 4 KiB blocks.
_BLOCK_BYTES = 4096
_PNG_COMPRESSION_RATIO = 0.8  # sensor noise compresses poorly
_LINEAR16_SIZE_RATIO = 2.4  # a 16-bit PNG relative to an 8-bit one
_OVERHEAD_BLOCKS_PER_PAIR = 1.5  # partly filled blocks and the entry of shots.json
_OVERHEAD_BLOCKS_PER_IDENTITY = 4  # directories
_MASK_PIXELS_PER_BLOCK = 250_000
_PASS_BYTES_PER_PIXEL = {"depth": 4, "normal": 6}

# CPU seconds with the batch engine: about 75 ms per pair of a generated person at 112 px on an AMD EPYC (Zen 3).
_BATCH_PAIR_OVERHEAD_S = 0.015
_BATCH_PIXEL_S = 0.06 / 112**2

# CPU seconds with Cycles, on one core of an AMD EPYC (Zen 5).
_SAMPLE_S = 2.1e-6
_DENOISED_PIXEL_S = 1.2e-6
_PAIR_OVERHEAD_S = 0.02
_MORPH_UPDATE_S = 0.08  # per pair, for heads with expressions
_LOAD_HEAD_S = {"generated": 0.15, "heads": 1.2, "photos": 1.0}

_FRAME_PIXEL_COST = 0.5  # relative to a crop's pixel, because most of a frame is background
_MIN_TIMEOUT_S = 1200  # a first render on a GPU can compile kernels for many minutes


@dataclass(frozen=True)
class CostEstimate:
    identity_count: int
    pair_count: int
    disk_bytes: int
    core_seconds: float


def estimate_cost(spec: Spec, identity_count: int) -> CostEstimate:
    """Estimate the cost of rendering `identity_count` identities of `spec`. The engine "auto" counts as batch."""
    pair_count = identity_count * spec.pairs
    disk_bytes = pair_count * _estimate_pair_bytes(spec) + identity_count * _OVERHEAD_BLOCKS_PER_IDENTITY * _BLOCK_BYTES
    core_seconds = pair_count * _estimate_pair_seconds(spec) + identity_count * _LOAD_HEAD_S[get_source_kind(spec)]
    return CostEstimate(identity_count, pair_count, int(disk_bytes), core_seconds)


def estimate_first_pair_seconds(spec: Spec) -> float:
    """Estimate the CPU seconds to load a head and render its first pair."""
    return _LOAD_HEAD_S[get_source_kind(spec)] + _estimate_pair_seconds(spec)


def estimate_timeout_s(spec: Spec) -> float:
    """Return the time without a new pair after which a process is hung."""
    return _MIN_TIMEOUT_S + 20 * estimate_first_pair_seconds(spec)


def check_disk_space(directory: Path, required_bytes: int) -> None:
    """Raise `InputError` if the disk of `directory`, which need not exist, has less than `required_bytes` free."""
    existing_directory = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    free_bytes = shutil.disk_usage(existing_directory).free
    if required_bytes > free_bytes:
        raise InputError(
            f"{directory} needs about {format_byte_count(required_bytes)}, but its disk has "
            f"{format_byte_count(free_bytes)} free. Free some space, or render fewer or smaller images."
        )


def format_byte_count(byte_count: int) -> str:
    """Return `byte_count` in the largest decimal unit that keeps it at 1 or more, such as "35.2 kB"."""
    for unit, unit_bytes in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= unit_bytes:
            return f"{byte_count / unit_bytes:,.1f} {unit}"
    return f"{byte_count} bytes"


def _estimate_pair_bytes(spec: Spec) -> float:
    pixel_count, channel_count = math.prod(spec.image_shape), 4  # RGB and NIR
    depth_ratio = _LINEAR16_SIZE_RATIO if spec.sensor.encoding == "linear16" else 1
    mask_blocks = 1 + pixel_count / _MASK_PIXELS_PER_BLOCK if spec.masks else 0
    image_bytes = pixel_count * channel_count * _PNG_COMPRESSION_RATIO * depth_ratio
    pass_bytes = sum(
        pixel_count * _PASS_BYTES_PER_PIXEL.get(name, 0) + _BLOCK_BYTES for name in spec.passes.list_names()
    )
    return image_bytes + pass_bytes + (_OVERHEAD_BLOCKS_PER_PAIR + mask_blocks) * _BLOCK_BYTES


def _estimate_pair_seconds(spec: Spec) -> float:
    preset, pixel_count = QUALITY_PRESETS[spec.quality], math.prod(spec.image_shape)
    if spec.camera.framing == "frame":
        pixel_count = round(pixel_count * _FRAME_PIXEL_COST)
    if spec.engine != "cycles" and not preset.is_reference:
        return _BATCH_PAIR_OVERHEAD_S + pixel_count * _BATCH_PIXEL_S
    sample_counts, morph_s = (preset.spp, 0.0) if spec.heads else (preset.spp_with_hair, _MORPH_UPDATE_S)
    pixel_s = sum(_SAMPLE_S * sample_count + _DENOISED_PIXEL_S for sample_count in sample_counts.values())
    return _PAIR_OVERHEAD_S + morph_s + pixel_count * pixel_s
