"""Image lists: their text format, the benchmark protocols that use them, and natural file order."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nirvis.config.spec import Spectrum
from nirvis.errors import InputError

from .files import translate_read_errors

IMAGE_SUFFIXES = (
    *("png", "jpg", "jpeg", "jpe", "jfif", "jp2", "bmp", "pgm", "ppm", "pnm"),
    *("tif", "tiff", "webp", "avif", "gif", "heic", "heif"),
)

_DELIMITER_PATTERN = re.compile(r"[,;|\t]")
_CELL_PATTERN = re.compile(
    rf"(?P<path>.+?)\.(?P<suffix>{'|'.join(IMAGE_SUFFIXES)})[\"']?(?P<rest>\s.*)?", re.IGNORECASE
)
_LABEL_COLUMN_PATTERN = re.compile(r"(label|identity|person|subject|class)([ _-]?(id|name))?", re.IGNORECASE)


@dataclass(frozen=True)
class ListEntry:
    """One line of an image list."""

    parts: tuple[str, ...]  # path components, without the suffix
    suffix: str
    label: str | None  # None if the line has no other column, or several of which the header names none
    origin: str  # the list's path and the line number, for error messages

    def __str__(self) -> str:
        return f"{'/'.join(self.parts)}.{self.suffix}"


def has_image_suffix(file_name: str) -> bool:
    _, dot, suffix = file_name.rpartition(".")
    return bool(dot) and suffix.lower() in IMAGE_SUFFIXES


def read_list(path: Path) -> list[ListEntry]:
    """Parse a list with one image path per line, in any column. Blank lines, comments and headers are skipped.

    The label is the column whose header is label, identity, person, subject or class, or else the only other column.

    Raises:
        InputError: `path` is unreadable, is not UTF-8, has a malformed line or has no entries.
    """
    try:
        with translate_read_errors(path):
            lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    entries: list[ListEntry] = []
    header: list[str] = []
    for line_number, line in enumerate(lines, 1):
        cells, origin = _split_cells(line.replace("\\", "/")), f"{path}, line {line_number}"
        first_cell = next(filter(None, cells), "#")
        if first_cell.startswith("#"):
            continue
        if entry := _parse_entry(cells, header, origin):
            entries.append(entry)
        elif entries or any(map(_CELL_PATTERN.match, cells)) or any(re.match(r"\S*/", cell) for cell in cells):
            raise InputError(f"{origin}: expected one image path, got {line.strip()[:80]!r}. Correct that line.")
        else:
            header = cells if len(cells) > 1 else first_cell.split()
    if not entries:
        raise InputError(f"{path} lists no images. Each line needs an image path, such as s2/NIR/10153/001.bmp.")
    return entries


def _split_cells(line: str) -> list[str]:
    """Split at the first delimiter outside quotes. Spaces are not delimiters here, because a path may contain them."""
    delimiter = _DELIMITER_PATTERN.search(re.sub(r'"[^"]*"', "", line))
    rows = csv.reader(
        [line[: csv.field_size_limit()]], delimiter=delimiter[0] if delimiter else ",", skipinitialspace=True
    )
    return [cell.strip().strip("\"'") for cell in next(rows)]


def _parse_entry(cells: list[str], header: list[str], origin: str) -> ListEntry | None:
    """Return the entry of a line, or None unless it has exactly one image path."""
    matches = [(index, match) for index, cell in enumerate(cells) if (match := _CELL_PATTERN.fullmatch(cell))]
    if len(matches) != 1:
        return None
    ((path_index, match),) = matches
    trailing_words = [word.strip("\"'") for word in (match["rest"] or "").split()]
    if any(map(has_image_suffix, trailing_words)):
        return None
    columns = [*cells[:path_index], "", *trailing_words, *cells[path_index + 1 :]]
    labels = [cell for name, cell in zip(header, columns, strict=False) if _LABEL_COLUMN_PATTERN.fullmatch(name)]
    labels = list(filter(None, labels or columns))
    parts = tuple(filter(None, match["path"].split("/")))
    return ListEntry(parts, match["suffix"], labels[0] if len(labels) == 1 else None, origin) if parts else None


def make_natural_sort_key(name: str) -> list[int | str]:
    """Return a sort key that compares digit sequences numerically, so that 2.png precedes 10.png."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


# Alternative (VIS list, NIR list) file names in order of preference. `{}` is the fold number.
type ListNames = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class BenchmarkProtocol:
    """The list files of a NIR-VIS benchmark, and how their entries are interpreted."""

    title: str
    key_depth: int  # the number of trailing path components that identify an image
    get_label: Callable[[ListEntry], str]
    spectrum_patterns: dict[Spectrum, str]  # each matches the lower-case image keys that belong to that spectrum
    test_lists: ListNames
    training_lists: ListNames
    pretrained_test_lists: ListNames = ()  # preferred for a model that was not fine-tuned on the benchmark


def _get_lamp_label(entry: ListEntry) -> str:
    """Prefer the file name, as in NIR_FP0001_1_a, because another column may be a row number."""
    if match := re.match(r"(?:nir|vis)_([^_]+)_", entry.parts[-1], re.IGNORECASE):
        return match[1]
    return entry.label or entry.parts[-1].split("_")[1]


CSV_TEST_LISTS: ListNames = (("vis_test_paths.csv", "nir_test_paths.csv"),)
_SINGLE_FOLD_TEST_LISTS = (("test_vis_paths.txt", "test_nir_paths.txt"), *CSV_TEST_LISTS)
_SINGLE_FOLD_TRAINING_LISTS = (
    ("train_vis_paths.txt", "train_nir_paths.txt"),
    ("vis_train_paths.csv", "nir_train_paths.csv"),
)

PROTOCOLS = {
    "casia": BenchmarkProtocol(
        title="CASIA NIR-VIS 2.0",
        key_depth=4,
        get_label=lambda entry: entry.parts[-2],
        spectrum_patterns={"vis": r"[^_]+_vis_[^_]+_[^_]+", "nir": r"[^_]+_nir_[^_]+_[^_]+"},
        test_lists=(("vis_gallery_{}.txt", "nir_probe_{}.txt"),),
        training_lists=(("vis_train_{}.txt", "nir_train_{}.txt"),),
    ),
    "lamp": BenchmarkProtocol(
        title="LAMP-HQ",
        key_depth=1,
        get_label=_get_lamp_label,
        spectrum_patterns={"vis": r"vis_.*", "nir": r"nir_.*"},
        test_lists=(("gallery_vis{}.txt", "probe_nir{}.txt"),),
        training_lists=(("train_vis{}.txt", "train_nir{}.txt"),),
    ),
    "oulu": BenchmarkProtocol(
        title="Oulu-CASIA NIR-VIS",
        key_depth=5,
        get_label=lambda entry: entry.parts[-3],  # the directory name, because the lists label P009 as 9 or as P009
        spectrum_patterns={"vis": r"vl_.*", "nir": r"ni_.*"},
        test_lists=_SINGLE_FOLD_TEST_LISTS,
        training_lists=_SINGLE_FOLD_TRAINING_LISTS,
        pretrained_test_lists=CSV_TEST_LISTS,  # all 40 identities, as in the code of Miao et al.
    ),
    "buaa": BenchmarkProtocol(
        title="BUAA-VisNir",
        key_depth=2,
        get_label=lambda entry: entry.parts[-2],
        spectrum_patterns={"vis": r"\d+_\d*[13579]", "nir": r"\d+_\d*[02468]"},
        test_lists=_SINGLE_FOLD_TEST_LISTS,
        training_lists=_SINGLE_FOLD_TRAINING_LISTS,
    ),
}
FOLDS = range(1, 11)  # CASIA NIR-VIS 2.0 and LAMP-HQ define ten folds
GALLERY_LIST_NAMES = frozenset(
    vis_name.format(fold) for protocol in PROTOCOLS.values() for vis_name, _ in protocol.test_lists for fold in FOLDS
)
