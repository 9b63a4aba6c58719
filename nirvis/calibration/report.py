"""The distances from real crops to renders before and after a calibration, as a table and as a sheet."""

import cv2
import numpy as np

from nirvis.dataset.preview import add_captions, build_contact_sheet
from nirvis.heads.head import Array

from .face_geometry import measure_face_geometry
from .real_crops import RealCrops
from .statistics import (
    DETAIL_TOLERANCES,
    LIGHT_TOLERANCES,
    CropRegions,
    compute_distribution_distance,
    compute_total_distance,
)

_UNITS = {"mean crop": "levels", "brightness": "levels", "background": "levels", "noise": "levels"}
_UNITS |= {"yaw": "deg", "pitch": "deg", "total": "cost"}  # every other feature is a percentage
_SHEET_CROP_COUNT = 8
_DIFFERENCE_GAIN = 4


class CalibrationReport:
    """Compares `real` with the (N, H, W) crops of one set of people, rendered `before` and `after` the fit.

    Attributes:
        distances: The distance before and after, for the mean crop, for each feature, and in total.
        is_improved: Whether the total distance fell.
    """

    def __init__(self, real: RealCrops, regions: CropRegions, before: Array, after: Array) -> None:
        self._real, self._before, self._after = real, before, after
        first, second = (measure_distances(real, regions, crops) for crops in (before, after))
        self.distances = {name: (first[name], second[name]) for name in first}
        self.is_improved = second["total"] < first["total"]

    def format_lines(self) -> list[str]:
        """Return the table of distances, and a sentence if the fit was discarded."""
        lines = [f"{label:<26}{before:>8}{after:>8}" for label, before, after in self._list_rows()]
        if not self.is_improved:
            lines.append("The fit was no closer to the photos, so the initial settings were kept.")
        return lines

    def draw_sheet(self) -> Array:
        """Return an RGB image: rows of real and rendered crops with their means, above the table."""
        real_mean = self._real.images.mean(axis=0)
        after_title = "after" if self.is_improved else "after (discarded)"
        sections = []
        for title, crops in (("real", self._real.images), ("before", self._before), (after_title, self._after)):
            indices = np.linspace(0, len(crops) - 1, min(len(crops), _SHEET_CROP_COUNT)).round().astype(int)
            mean = crops.mean(axis=0)
            difference = cv2.convertScaleAbs(mean - real_mean, alpha=_DIFFERENCE_GAIN)
            padding = np.zeros((_SHEET_CROP_COUNT - len(indices), *mean.shape), np.uint8)
            row = build_contact_sheet([[*crops[indices], *padding, cv2.convertScaleAbs(mean), difference]])
            captions = [title, *[""] * (_SHEET_CROP_COUNT - 1), "mean", f"difference x{_DIFFERENCE_GAIN}"]
            sections.append(add_captions(row, *captions))
        margin = sections[0][:1]
        for label, before, after in self._list_rows():
            sections.append(add_captions(margin, label, "", before, after, *[""] * (_SHEET_CROP_COUNT - 2)))
        return np.concatenate([*sections, margin.repeat(4, axis=0)])

    def _list_rows(self) -> list[tuple[str, str, str]]:
        rows = [("Distance to the photos", "Before", "After")]
        for name, (before, after) in self.distances.items():
            rows.append((f"{name}, {_UNITS.get(name, '%')}", f"{before:.2f}", f"{after:.2f}"))
        return rows


def measure_distances(real: RealCrops, regions: CropRegions, crops: Array) -> dict[str, float]:
    """Return the distances between `real` and the rendered `crops`, by the name of the statistic."""
    statistics = [regions.measure_crops(images) for images in (real.images, crops)]
    real_features, features = (np.hstack([item.light, item.detail]).T for item in statistics)
    distances = {"mean crop": float(np.abs(crops.mean(axis=0) - real.images.mean(axis=0)).mean())}
    for name, *samples in zip(LIGHT_TOLERANCES | DETAIL_TOLERANCES, real_features, features, strict=True):
        distances[name] = compute_distribution_distance(*samples)
    geometry = np.array([face[:2] for face in map(measure_face_geometry, crops) if face] or [(np.nan, np.nan)])
    for index, name in enumerate(("yaw", "pitch")):
        distances[name] = compute_distribution_distance(real.geometry[:, index], geometry[:, index])
    return distances | {"total": compute_total_distance(statistics[0], statistics[1], regions)}
