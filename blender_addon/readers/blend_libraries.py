"""A minimal .blend parser that lists linked libraries, so that their paths are checked before Blender opens them."""

import contextlib
import gzip
import math
import os
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import zstandard

_DECOMPRESSORS: dict[bytes, Any] = {  # by file signature
    b"BL": contextlib.nullcontext,
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}
# By the start of the file: the header size, the `struct` format of a block's code and size, and the pointer size.
_FILE_LAYOUTS = {
    b"BLENDER_v": (12, "<4sI12x", 4),
    b"BLENDER-v": (12, "<4sI16x", 8),
    b"BLENDER17": (17, "<4s12xQ8x", 8),
}
_LIBRARY_CODE, _DNA_CODE, _END_CODE = b"LI\0\0", b"DNA1", b"ENDB"
_MAX_BLOCK_BYTES = 2**20  # the largest block that is needed, the DNA, is about 130 kB


def list_linked_libraries(path: Path) -> list[Path]:
    """Return the paths of the libraries that the .blend file `path` links. Raises ValueError if it is corrupt."""
    try:
        blocks, pointer_size = _read_blocks(path)
        offset = _find_path_offset(blocks[_DNA_CODE][0], pointer_size)
    except (LookupError, EOFError, struct.error, zlib.error, zstandard.ZstdError):
        raise ValueError("its blocks cannot be parsed") from None
    names = (os.fsdecode(block[offset:].partition(b"\0")[0]).replace("\\", "/") for block in blocks[_LIBRARY_CODE])
    return [path.parent / name[2:] if name.startswith("//") else Path(name) for name in names]


def _read_blocks(path: Path) -> tuple[dict[bytes, list[bytes]], int]:
    """Return the library and DNA blocks by code, and the pointer size."""
    blocks: dict[bytes, list[bytes]] = {_LIBRARY_CODE: [], _DNA_CODE: []}
    with path.open("rb") as raw_file, _DECOMPRESSORS[raw_file.peek()[:2]](raw_file) as file:
        header_size, block_format, pointer_size = _FILE_LAYOUTS[file.read(9)]
        file.seek(header_size)
        while True:
            code, size = struct.unpack(block_format, file.read(struct.calcsize(block_format)))
            if code == _END_CODE:
                return blocks, pointer_size
            if code in blocks:
                blocks[code].append(file.read(min(size, _MAX_BLOCK_BYTES)))
            else:
                file.seek(size, os.SEEK_CUR)


def _find_path_offset(dna: bytes, pointer_size: int) -> int:
    """Return the offset of the path in a `Library` struct, which depends on the version that wrote the file."""
    field_names, offset = _read_strings(dna, 8)
    type_names, offset = _read_strings(dna, offset + 4)
    type_sizes = struct.unpack_from(f"<{len(type_names)}H", dna, offset + 4)
    offset += 12 + (len(type_names) + 1) // 2 * 4
    while True:
        struct_type, field_count = struct.unpack_from("<2H", dna, offset)
        fields = dna[offset + 4 : offset + 4 + 4 * field_count]
        if struct_type == type_names.index(b"Library"):
            break
        offset += 4 + 4 * field_count
    field_offset = 0
    for type_index, name_index in struct.iter_unpack("<2H", fields):
        name = field_names[name_index]
        if name.startswith(b"name["):
            return field_offset
        element_count = math.prod(map(int, re.findall(rb"\[(\d+)]", name)))
        field_offset += element_count * (pointer_size if b"*" in name else type_sizes[type_index])
    raise LookupError("Library has no name field")


def _read_strings(data: bytes, offset: int) -> tuple[list[bytes], int]:
    """Read a count and that many null-terminated strings. Return them, and the next 4-byte-aligned offset."""
    *strings, remainder = data[offset + 4 :].split(b"\0", struct.unpack_from("<I", data, offset)[0])
    return strings, (len(data) - len(remainder) + 3) // 4 * 4
