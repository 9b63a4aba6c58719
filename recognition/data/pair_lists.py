"""Lists of image pairs: LFW's `pairs.txt`, and lines with two paths and a label."""

import csv
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nirvis.dataset.image_records import Identity, ImageRecord
from nirvis.errors import InputError
from nirvis.io.files import translate_read_errors
from nirvis.io.lists import has_image_suffix
from nirvis.io.names import sanitize_name

DEFAULT_FOLD_COUNT = 10
_GENUINE_PATTERN, _IMPOSTOR_PATTERN = r"1(\.0*)?(e[+-]?0+)?|true|same", r"(0|-1)(\.0*)?(e[+-]?0+)?|false|different"
_LABEL_COLUMN_PATTERN = re.compile(r"(is[ _]?)?(same|genuine|match|label|target)", re.IGNORECASE)


@dataclass(frozen=True)
class PairList:
    """Pairs of images. The folds are consecutive and equally long, as in LFW and in insightface's evaluation."""

    pairs: list[tuple[ImageRecord, ImageRecord]]
    is_genuine: np.ndarray
    fold_count: int = DEFAULT_FOLD_COUNT


def read_pair_list(path: Path, identities: list[Identity]) -> PairList:
    """Return the pairs that `path` lists, among the images of `identities`.

    Raises:
        InputError: `path` is unreadable, has a malformed line, names a missing image or contradicts its header.
    """
    try:
        with translate_read_errors(path):
            lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    index, pairs, labels, counts = _ImageIndex(identities), [], [], []
    header: list[str] = []
    for line_number, line in enumerate(lines, 1):
        cells, origin = _split_cells(line), f"{path}, line {line_number}"
        if not cells or cells[0].startswith("#"):
            continue
        if header and len(cells) > 3 and any(map(has_image_suffix, cells)):
            # Aligned from the right, since the header of a leading index column is often empty.
            columns = zip(reversed(cells), reversed(header), strict=False)
            cells = [cell for cell, name in columns if has_image_suffix(cell) or _LABEL_COLUMN_PATTERN.fullmatch(name)][
                ::-1
            ]
        if pair := _parse_pair(cells, index, origin):
            pairs.append(pair[:2])
            labels.append(pair[2])
        elif not pairs and len(cells) <= 2 and all(cell.isdecimal() for cell in cells):
            counts = [int(cell) for cell in cells]  # of the folds, and of each kind of pair in a fold
        elif not pairs and not any(map(has_image_suffix, cells)):
            header = cells if any(map(_LABEL_COLUMN_PATTERN.fullmatch, cells)) else header
        else:
            raise InputError(
                f"{origin}: expected `name 1 2`, `name 1 other_name 2` or `a.jpg b.jpg 1`, got {line.strip()[:80]!r}."
            )
    if not pairs:
        raise InputError(
            f"{path} lists no pairs. Each line needs `name 1 2`, `name 1 other_name 2` or `a.jpg b.jpg 1`."
        )
    if len(counts) == 2 and len(pairs) != 2 * counts[0] * counts[1]:
        raise InputError(
            f"{path} has {len(pairs):,} pairs, but its header states {2 * counts[0] * counts[1]:,}. Restore it."
        )
    return PairList(pairs, np.array(labels), counts[0] if len(counts) == 2 and counts[0] > 1 else DEFAULT_FOLD_COUNT)


class _ImageIndex:
    """Finds images by their directory and stem, in the source's layout or in the one that `nirvis align` made of it."""

    def __init__(self, identities: list[Identity]) -> None:
        self._records: dict[tuple[str, ...], list[ImageRecord]] = defaultdict(list)
        for identity in identities:
            for record in identity.images:
                name, shot = identity.name, record.shot
                keys = [(shot,), (name, shot), (name, record.spectrum, shot), (record.spectrum, name, shot)]
                if number := re.search(r"\d{1,9}$", shot):
                    keys.append((name, f"number {int(number[0])}"))
                for key in keys:
                    self._records[_normalize_key(key)].append(record)

    def find_path(self, path: str, origin: str) -> ImageRecord:
        parts = path.replace("\\", "/").rpartition(".")[0].split("/")
        return self._find_record([parts[-3:], parts[-2:]], path, origin)

    def find_number(self, name: str, number: str, origin: str) -> ImageRecord:
        return self._find_record([[name, f"number {int(number)}"]], f"image {number} of {name}", origin)

    def _find_record(self, keys: list[list[str]], description: str, origin: str) -> ImageRecord:
        records = next(filter(None, (self._records.get(_normalize_key(key)) for key in keys)), [])
        if not records:
            raise InputError(f"{origin}: {description} is not in --data. Restore it; the protocol requires it.")
        if len(records) > 1:
            raise InputError(f"{origin}: {description} matches both {records[0]} and {records[1]}. List its full path.")
        return records[0]


def _normalize_key(parts: tuple[str, ...] | list[str]) -> tuple[str, ...]:
    return tuple(sanitize_name(part).casefold() for part in parts if part not in ("", "."))


def _split_cells(line: str) -> list[str]:
    delimiter = re.search(r"[\t,;|]", re.sub(r'"[^"]*"', "", line))
    (cells,) = csv.reader([line.strip()[:4096]], delimiter=delimiter[0] if delimiter else " ", skipinitialspace=True)
    return [cell.strip() for cell in cells if cell.strip()]


def _parse_pair(cells: list[str], index: _ImageIndex, origin: str) -> tuple[ImageRecord, ImageRecord, bool] | None:
    paths = list(filter(has_image_suffix, cells))
    if len(cells) == 3 and len(paths) == 2:
        label = next(cell for cell in cells if cell not in paths).lower()
        is_genuine = bool(re.fullmatch(_GENUINE_PATTERN, label))
        if not is_genuine and not re.fullmatch(_IMPOSTOR_PATTERN, label):
            raise InputError(f"{origin}: the label must be 1 for one person or 0 for two, got {label[:40]!r}.")
        return index.find_path(paths[0], origin), index.find_path(paths[1], origin), is_genuine
    if len(cells) == 3:
        cells = [*cells[:2], cells[0], cells[2]]
    if paths or len(cells) != 4 or not all(re.fullmatch(r"\d{1,9}", cell) for cell in cells[1::2]):
        return None
    name_a, number_a, name_b, number_b = cells
    return index.find_number(name_a, number_a, origin), index.find_number(name_b, number_b, origin), name_a == name_b
