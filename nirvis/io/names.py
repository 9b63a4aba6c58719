"""Directory names that are valid on Linux, macOS and Windows."""

import hashlib
import re
import unicodedata

_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
# Common file systems allow 255 bytes. The rest is reserved for prefixes and suffixes that callers add.
_MAX_NAME_BYTES = 120
_TRUNCATED_NAME_BYTES = 100


def sanitize_name(text: str) -> str:
    """Convert `text` to one portable path component. A name that is too long is truncated and given a hash suffix."""
    name = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", text)).strip(".-") or "head"
    if _WINDOWS_DEVICE_PATTERN.match(name):
        name = f"_{name}"
    if len(name.encode()) <= _MAX_NAME_BYTES:
        return name
    return append_hash(name.encode()[:_TRUNCATED_NAME_BYTES].decode(errors="ignore"), text)


def append_hash(name: str, text: str) -> str:
    """Return `name` followed by a hyphen and the first 8 hexadecimal digits of the SHA-256 of `text`."""
    return f"{name}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"
