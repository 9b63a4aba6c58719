"""Reading the CASIA NIR-VIS 2.0, LAMP-HQ, Oulu-CASIA and BUAA-VisNir benchmarks."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from nirvis.config.spec import SPECTRA, Spectrum
from nirvis.dataset.bit_depths import assign_bit_depths
from nirvis.dataset.image_records import Identity, ImageRecord
from nirvis.dataset.listing import read_undetected_files
from nirvis.dataset.origins import read_origin_keys
from nirvis.errors import InputError
from nirvis.io.layout import walk_files
from nirvis.io.lists import CSV_TEST_LISTS, FOLDS, PROTOCOLS, ListEntry, ListNames, has_image_suffix, read_list

# BUAA-VisNir's protocol uses each subject's files 1 to 28. Odd numbers are VIS, and even numbers are NIR.
_BUAA_FILE_NUMBERS = range(1, 29)

type _SpectrumEntry = tuple[Spectrum, ListEntry]


class Benchmark:
    """A copy of a benchmark on disk.

    An image may differ from its list entry in suffix and letter case, and its path may be flattened with underscores.

    Args:
        name: a key of `PROTOCOLS`.
        root: the directory that contains the images.
        lists_directory: the directory that contains the lists, if it is not `root`.
        bit_depth: the bits used in 16-bit images. By default it is inferred for each spectrum, over all folds.

    Raises:
        InputError: `root` is not a directory. The methods raise it for a missing or invalid list or image.
    """

    def __init__(
        self, name: str, root: Path, lists_directory: Path | None = None, bit_depth: int | None = None
    ) -> None:
        if not root.is_dir():
            raise InputError(f"--data {root} is not a directory. Pass the directory that contains the benchmark.")
        self.name, self.protocol = name, PROTOCOLS[name]
        self.root, self.lists_directory = root, lists_directory or root
        files = list(map(str, walk_files(root)))
        self._origin_keys_by_file = read_origin_keys(root)
        self._undetected_files = set(read_undetected_files(root)).difference(files)
        self._files_by_key: dict[str, list[str]] = defaultdict(list)
        for file in [*filter(has_image_suffix, files), *self._undetected_files]:
            parts = file.rpartition(".")[0].split("/")
            for key in {self._make_image_key(parts), parts[-1].lower()}:
                self._files_by_key[key].append(file)
        self._lists_by_name: dict[str, list[Path]] = defaultdict(list)
        for file in map(str, walk_files(lists_directory)) if lists_directory else files:
            if not has_image_suffix(file):
                self._lists_by_name[PurePosixPath(file).name.lower()].append(self.lists_directory / file)
        self._bit_depths = self._resolve_bit_depths(bit_depth)

    def select_folds(self, requested_folds: list[int] | None = None) -> list[int]:
        """Return `requested_folds` in ascending order, or by default every fold that has test lists."""
        test_lists = self.protocol.test_lists
        defined_folds = FOLDS if "{}" in test_lists[0][0] else [1]
        available_folds = [fold for fold in defined_folds if self._find_lists(test_lists, fold)]
        if not available_folds:
            names = " and ".join(name.format(1) for name in test_lists[0])
            raise InputError(f"{self.lists_directory} lacks {names}. Add them, or pass their directory with --lists.")
        if missing_folds := set(requested_folds or []).difference(available_folds):
            raise InputError(
                f"{self.lists_directory} has no lists for --fold {min(missing_folds)}. Choose from {available_folds}."
            )
        return sorted(set(requested_folds or available_folds))

    def find_test_lists(self, fold: int, is_fine_tuned: bool = True) -> list[Path]:
        """Return the fold's gallery and probe lists. Oulu-CASIA has others for a model that is not fine-tuned on it."""
        preferred_lists = () if is_fine_tuned else self.protocol.pretrained_test_lists
        return self._find_lists(preferred_lists + self.protocol.test_lists, fold)

    def list_test_identities(self, fold: int, is_fine_tuned: bool = True) -> list[Identity]:
        """Return the identities of `find_test_lists`. Their VIS images are the gallery, and their NIR images probes."""
        list_paths = self.find_test_lists(fold, is_fine_tuned)
        identities = self._group_by_identity(_read_entries(list_paths))
        for identity in identities:
            if not identity.get_images("vis"):
                raise InputError(
                    f"{list_paths[1]} has probes of {identity.name}, who is not in {list_paths[0]}. Restore the lists."
                )
        return identities

    def list_training_identities(self, fold: int) -> list[Identity]:
        """Return the fold's training identities."""
        if list_paths := self._find_lists(self.protocol.training_lists, fold):
            return self._group_by_identity(_read_entries(list_paths))
        # Oulu-CASIA and BUAA-VisNir are distributed with test lists only, so all other identities are for training.
        if self.name == "buaa":
            all_entries = self._list_buaa_entries()
        else:
            all_entries = _read_entries(self._find_lists(CSV_TEST_LISTS, fold))
        test_keys = {identity.key for identity in self.list_test_identities(fold)}
        entries = [
            (spectrum, entry) for spectrum, entry in all_entries if self._make_identity_key(entry) not in test_keys
        ]
        if not entries:
            names = " and ".join(name.format(fold) for name in self.protocol.training_lists[0])
            raise InputError(f"{self.lists_directory} lacks the training lists {names}. Add them.")
        return self._group_by_identity(entries)

    def _resolve_bit_depths(self, bit_depth: int | None) -> dict[Spectrum, int | None]:
        files = {(file, key) for key, files in self._files_by_key.items() for file in files}
        records = [
            ImageRecord(f"{self.root}/{file}", spectrum, "")
            for file, key in sorted(files)
            if (spectrum := self._get_spectrum(key)) and file not in self._undetected_files
        ]
        (identity,) = assign_bit_depths([Identity(self.name, list(dict.fromkeys(records)))], bit_depth)
        return dict.fromkeys(SPECTRA, bit_depth) | {record.spectrum: record.bit_depth for record in identity.images}

    def _get_spectrum(self, image_key: str) -> Spectrum | None:
        patterns = self.protocol.spectrum_patterns
        return next((spectrum for spectrum, pattern in patterns.items() if re.fullmatch(pattern, image_key)), None)

    def _list_buaa_entries(self) -> list[_SpectrumEntry]:
        matches = (re.fullmatch(r"(\d+)_(\d+)", key) for key in self._files_by_key)
        return [
            ("vis" if int(match[2]) % 2 else "nir", ListEntry(match.groups(), "bmp", None, str(self.root)))
            for match in matches
            if match and int(match[2]) in _BUAA_FILE_NUMBERS
        ]

    def _find_lists(self, candidates: ListNames, fold: int) -> list[Path]:
        """Return the VIS and NIR lists of the first candidate that exists, or an empty list."""
        for templates in candidates:
            names = [template.format(fold) for template in templates]
            copies = [self._lists_by_name.get(name, []) for name in names]
            if not any(copies):
                continue
            for name, paths in zip(names, copies, strict=True):
                if not paths:
                    raise InputError(f"{self.lists_directory} has only one of {' and '.join(names)}. Add {name}.")
                if len({path.read_bytes() for path in paths}) > 1:
                    raise InputError(
                        f"{self.lists_directory} contains different copies of {name}. "
                        "Pass the directory of the correct one with --lists."
                    )
            return [paths[0] for paths in copies]
        return []

    def _group_by_identity(self, entries: list[_SpectrumEntry]) -> list[Identity]:
        records_by_key, origin_keys = defaultdict(list), defaultdict[str, set[str]](set)
        origins_by_file: dict[str, str] = {}
        for spectrum, entry in entries:
            key, file = self._make_identity_key(entry), self._resolve_file(entry)
            if (path_spectrum := self._get_spectrum(self._make_image_key(entry.parts))) not in (spectrum, None):
                raise InputError(
                    f"{entry.origin}: {entry} is a {str(path_spectrum).upper()} image in a list of "
                    f"{spectrum.upper()} images. Restore the list."
                )
            if file in origins_by_file:
                raise InputError(f"{entry.origin}: {entry} repeats {origins_by_file[file]}. Remove one.")
            origins_by_file[file] = entry.origin
            detected, bit_depth = file not in self._undetected_files, self._bit_depths[spectrum]
            record = ImageRecord(
                f"{self.root}/{file}", spectrum, entry.parts[-1], detected=detected, bit_depth=bit_depth
            )
            records_by_key[key].append(record)
            origin_keys[key].update(self._origin_keys_by_file.get(file, ()))
        return [
            Identity(
                key.partition(":")[2],
                sorted(records_by_key[key], key=lambda record: record.path),
                key,
                origin_keys=frozenset(origin_keys[key]),
            )
            for key in sorted(records_by_key)
        ]

    def _resolve_file(self, entry: ListEntry) -> str:
        files = self._files_by_key.get(self._make_image_key(entry.parts), [])
        if len(files) > 1:
            files = [file for file in files if file.lower().endswith(f".{entry.suffix.lower()}")] or files
        if not files:
            raise InputError(f"{entry.origin}: {entry} is not in {self.root}. Restore it; the protocol requires it.")
        if len(files) > 1:
            raise InputError(
                f"{entry.origin}: {entry} matches both {files[0]} and {files[1]}. Remove one from {self.root}."
            )
        return files[0]

    def _make_identity_key(self, entry: ListEntry) -> str:
        try:
            return f"{self.name}:{self.protocol.get_label(entry).upper()}"
        except IndexError:
            raise InputError(
                f"{entry.origin}: {entry} is not a {self.protocol.title} path. Check --protocol {self.name}."
            ) from None

    def _make_image_key(self, path_parts: Sequence[str]) -> str:
        return "_".join(path_parts[-self.protocol.key_depth :]).lower()


def _read_entries(list_paths: list[Path]) -> list[_SpectrumEntry]:
    return [
        (spectrum, _remove_leading_columns(entry))
        for spectrum, path in zip(SPECTRA, list_paths, strict=False)
        for entry in read_list(path)
    ]


def _remove_leading_columns(entry: ListEntry) -> ListEntry:
    """No benchmark has spaces in its paths, so any words before the path are other columns."""
    return dataclasses.replace(entry, parts=(entry.parts[0].rpartition(" ")[2], *entry.parts[1:]))
