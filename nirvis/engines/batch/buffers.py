"""Flat device buffers of fixed-length records.

A kernel reads every size, count and table through these functions, never as a Python number. A number would be
compiled into the kernel, and the next head would compile it again.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import drjit as dr
import mitsuba as mi
import numpy as np

from nirvis.heads.head import Array

_ALIGNMENT = 16  # in 32-bit values: the widest CPU vector


def upload_floats(values: Array) -> mi.Float:
    return mi.Float(_copy_aligned(values, np.float32))


def upload_indices(values: Array) -> mi.UInt32:
    return mi.UInt32(_copy_aligned(values, np.uint32))


def _copy_aligned(values: Array, dtype: type) -> Array:
    """Return `values` flattened, aligned and padded with at least one zero.

    On a CPU, Dr.Jit uses NumPy's memory in place, and compiles another kernel without packet loads if it is unaligned.
    """
    length = (values.size // _ALIGNMENT + 1) * _ALIGNMENT
    storage = np.empty(length + _ALIGNMENT, dtype)
    aligned = storage[-storage.ctypes.data // 4 % _ALIGNMENT :][:length]
    aligned[: values.size], aligned[values.size :] = values.ravel(), 0
    return aligned


def make_opaque(value: float) -> mi.Float | mi.UInt32:
    """Return `value` as a kernel parameter: a `UInt32` for an int, and a `Float` otherwise."""
    return dr.opaque(mi.UInt32, value) if isinstance(value, int) else dr.opaque(mi.Float, float(value))


def read_record(buffer: mi.Float | mi.UInt32, index: mi.UInt32, length: int) -> list:
    """Return the `length` values of record `index`. `length` must be a multiple of 4, for packet loads."""
    record_type = mi.ArrayXf if dr.is_float_v(buffer) else mi.ArrayXu
    packet_length = math.gcd(length, 8)
    packet_count, shape = length // packet_length, (packet_length, dr.width(index))
    packets = (
        dr.gather(record_type, buffer, index * packet_count + offset, shape=shape) for offset in range(packet_count)
    )
    return [value for packet in packets for value in packet]


def write_records(values: Sequence[mi.Float], index: mi.UInt32) -> mi.Float:
    """Return a new buffer with one record of `values` for each lane. `index` must enumerate the lanes."""
    buffer = dr.empty(mi.Float, len(values) * dr.width(index))
    packet_length = math.gcd(len(values), 8)
    packet_count = len(values) // packet_length
    for offset, packet in enumerate(itertools.batched(values, packet_length, strict=True)):
        dr.scatter(buffer, mi.ArrayXf(*packet), index * packet_count + offset, mode=dr.ReduceMode.Permute)
    return buffer
