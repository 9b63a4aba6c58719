"""Computes Table 1 of Miao et al. for a directory of real VIS and NIR photos of the same people."""

import functools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from nirvis.config.spec import Device, Spec
from nirvis.dataset.preview import add_captions, build_contact_sheet
from nirvis.engines import create_engine, resolve_engine
from nirvis.errors import InputError, translate_write_errors
from nirvis.heads.head import Array
from nirvis.io.files import (
    check_not_nested,
    read_versioned_json,
    validate_output_directory,
    write_atomic,
    write_versioned_json,
)
from nirvis.io.images import encode_png
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.photos.catalog import PhotoCatalog
from nirvis.photos.networks import load_face_models
from nirvis.pipeline.pool import ProcessPool, TaskResult, choose_process_count, get_threads_per_process

from .ablation import ABLATION_STEPS, IdentityComparator, PhotoComparison

FORMAT = 1
TABLE_FILENAME, SHEET_FILENAME = "table.json", "sheet.png"
_MAX_SHEET_ROWS = 24
_MIN_MSE = 1e-10  # caps the PSNR of identical images at 100 dB

type _Task = tuple[str, list[PurePosixPath]]


class ComparisonJob:
    """One `nirvis compare` command. The constructor validates the input and writes nothing to `output_directory`.

    Args:
        max_photos_per_identity: The maximum number of NIR photos to compare for each identity.
        bit_depth: The bits used in 16-bit files. By default it is inferred for each spectrum.

    Attributes:
        nir_files: The NIR photos of each identity that also has VIS photos.
        warnings: Messages about the identities and files that are skipped.

    Raises:
        InputError: The input is invalid, or `output_directory` contains other data.
    """

    def __init__(
        self,
        pairs_directory: Path,
        output_directory: Path,
        spec: Spec,
        max_photos_per_identity: int,
        bit_depth: int | None = None,
    ) -> None:
        self._pairs_directory, self._output_directory = pairs_directory, output_directory
        if spec.camera.framing == "frame":
            raise InputError("For a comparison, camera.framing must be aligned or portrait, not frame.")
        self._spec, self._bit_depth = spec, bit_depth
        catalog = PhotoCatalog(pairs_directory, bit_depth=bit_depth)
        nir_files, vis_names = defaultdict(list), set()
        for entry in catalog.list_entries():
            catalog.get_bit_depth(entry.relative_path)  # rejects mixed bit depths before anything is rendered
            if entry.spectrum == "nir":
                nir_files[entry.identity].append(entry.relative_path)
            else:
                vis_names.add(entry.identity)
        self.nir_files = {
            name: files[:max_photos_per_identity] for name, files in nir_files.items() if name in vis_names
        }
        if not nir_files:
            raise InputError(
                f"{pairs_directory} has no NIR photos. Use PERSON/vis/ and PERSON/nir/, or vis/PERSON/ and nir/PERSON/."
            )
        if not self.nir_files:
            raise InputError(
                f"No person in {pairs_directory} has both VIS and NIR photos. Use the same name in both spectra."
            )
        self.warnings = catalog.list_warnings()
        if unpaired := sorted(vis_names ^ nir_files.keys()):
            self.warnings.append(
                f"People with photos in only one spectrum are skipped: {len(unpaired):,}, such as {unpaired[0]}."
            )
        check_not_nested(output_directory, pairs_directory)
        if validate_output_directory(output_directory, TABLE_FILENAME):
            read_versioned_json(output_directory / TABLE_FILENAME, FORMAT)
        EnvironmentLibrary(spec.environments)
        load_face_models()
        self._comparisons: list[PhotoComparison] = []  # without their tiles
        self._sheet_rows: dict[str, list[Array]] = {}

    def run(self, device: Device, process_count: int | None) -> Generator[TaskResult]:
        """Yield a result for each identity. Its events are the errors of the NIR photos that were skipped."""
        process_count = process_count or choose_process_count(len(self.nir_files))
        thread_count = get_threads_per_process(process_count)
        initializer = functools.partial(
            _create_handler, self._pairs_directory, self._spec, self._bit_depth, device, thread_count
        )
        sheet_names = set(list(self.nir_files)[:_MAX_SHEET_ROWS])
        with ProcessPool(initializer, process_count) as pool:
            for result in pool.collect_results(self.nir_files.items()):
                name = result.task[0]
                comparisons = [event for event in result.events if isinstance(event, PhotoComparison)]
                self._comparisons += [replace(comparison, tiles=[]) for comparison in comparisons]
                if comparisons and name in sheet_names:
                    self._sheet_rows[name] = comparisons[0].tiles
                error = result.error or (None if comparisons else f"{name} has no usable NIR photo.")
                yield TaskResult(name, [event for event in result.events if isinstance(event, str)], error)

    def write_report(self) -> dict[str, dict[str, float]]:
        """Write the table and the sheet, and return each step's mean PSNR and MSE. Without results, write nothing."""
        if not self._comparisons:
            return {}
        comparisons = sorted(self._comparisons, key=lambda comparison: comparison.photo_path)
        mse, unfitted_mse = np.array([(item.mse, item.unfitted_mse) for item in comparisons]).transpose(1, 2, 0)
        table = {
            step: {
                "psnr_db": _compute_mean_psnr_db(mse[index]),
                "mse": mse[index].mean(),
                "unfitted_psnr_db": _compute_mean_psnr_db(unfitted_mse[index]),
            }
            for index, step in enumerate(ABLATION_STEPS)
        }
        with translate_write_errors(self._output_directory):
            self._output_directory.mkdir(parents=True, exist_ok=True)
        record = {
            "steps": table,
            "mse": {comparison.photo_path: comparison.mse for comparison in comparisons},
            "light": {comparison.photo_path: comparison.light for comparison in comparisons},
            "spec": self._spec.to_dict(),
        }
        write_versioned_json(self._output_directory / TABLE_FILENAME, record, FORMAT)
        rows = [self._sheet_rows[name] for name in self.nir_files if name in self._sheet_rows]
        sheet = add_captions(build_contact_sheet(rows or [[np.zeros((1, 1))]]), "real VIS", "real NIR", *ABLATION_STEPS)
        write_atomic(self._output_directory / SHEET_FILENAME, encode_png(sheet))
        return table


def _compute_mean_psnr_db(mse: Array) -> float:
    return float(np.mean(-10 * np.log10(np.maximum(mse, _MIN_MSE))))


def _create_handler(
    pairs_directory: Path, spec: Spec, bit_depth: int | None, device: Device, thread_count: int
) -> Callable[[_Task], Iterator[PhotoComparison | str]]:
    engine = create_engine(resolve_engine(spec, device), device, thread_count)
    comparator = IdentityComparator(pairs_directory, spec, bit_depth, engine)
    return lambda task: comparator.compare_identity(*task)
