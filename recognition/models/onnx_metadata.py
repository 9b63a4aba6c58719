"""The one metadata entry that nirvis adds to the ONNX files that it writes."""

import base64
import dataclasses
import json
from pathlib import Path

import numpy as np
import onnx

from nirvis.errors import InputError
from nirvis.io.files import validate_format
from recognition.data.image_hashes import Hashes

from .imported import Signature
from .input_format import InputFormat
from .model import MODEL_FORMAT, Model, parse_hexadecimal_hashes
from .thresholds import Thresholds, decode_thresholds, encode_thresholds

METADATA_KEY = "nirvis"


@dataclasses.dataclass(frozen=True)
class Metadata:
    is_present: bool = False
    training_hashes: Hashes = dataclasses.field(default_factory=lambda: np.empty(0, np.uint64))
    thresholds: dict[str, Thresholds] = dataclasses.field(default_factory=dict)
    signature: Signature | None = None

    @property
    def output_name(self) -> str | None:
        return self.signature.output_name if self.signature else None

    @property
    def input_size(self) -> tuple[int, int] | None:
        return (self.signature.input_format.height, self.signature.input_format.width) if self.signature else None

    def complete_format(self, input_format: InputFormat) -> InputFormat | None:
        """Return `input_format` with the recorded channel order and normalization, or None if there is no record."""
        if not self.signature:
            return input_format if self.is_present else None  # formats 1 and 2 always took RGB in [0, 1]
        recorded = self.signature.input_format
        return dataclasses.replace(
            input_format, channel_order=recorded.channel_order, mean=recorded.mean, std=recorded.std
        )


def read_metadata(proto: onnx.ModelProto, path: Path) -> Metadata:
    """Raise an InputError if the entry is corrupt or in a newer format."""
    text = next((entry.value for entry in proto.metadata_props if entry.key == METADATA_KEY), None)
    if text is None:
        return Metadata()
    try:
        record = json.loads(text)
        validate_format(record, path, MODEL_FORMAT)
        stored = record.get("trained_on", "")
        is_hexadecimal = record["format"] == 1
        hashes = parse_hexadecimal_hashes(stored) if is_hexadecimal else np.frombuffer(base64.b64decode(stored), "<u8")
        signature = Signature.from_record(record["signature"]) if "signature" in record else None
        return Metadata(True, hashes, decode_thresholds(record.get("thresholds", {})), signature)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} has a corrupt {METADATA_KEY!r} metadata entry. Export it again.") from None


def write_metadata(proto: onnx.ModelProto, model: Model, signature: Signature) -> None:
    """Set the entry, and keep all others."""
    record = {
        "format": MODEL_FORMAT,
        "signature": dataclasses.asdict(signature),
        "thresholds": encode_thresholds(model.thresholds),
        "trained_on": base64.b64encode(model.training_hashes.astype("<u8").tobytes()).decode(),
    }
    entries = {entry.key: entry.value for entry in proto.metadata_props}
    onnx.helper.set_model_props(proto, entries | {METADATA_KEY: json.dumps(record)})
