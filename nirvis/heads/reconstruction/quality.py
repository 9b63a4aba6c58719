"""The reasons to distrust a reconstructed head."""

from pathlib import Path

import numpy as np

from nirvis.heads.head import Array
from nirvis.io.images import LUMINANCE_WEIGHTS

from .delighting import DelitTexture, compute_skin_weights, measure_lit_skin_color
from .filters import get_coarse_atlas
from .glasses import GlassesEstimate
from .portrait import Portrait, estimate_view_angle
from .unwrapping import UnwrappedPhoto

MAX_LANDMARK_ERROR_PX = 2.6  # RMS, in the aligned crop
_MIN_FACE_WIDTH_PX, _MAX_VIEW_ANGLE_DEG = 80, 38
_MIN_SKIN_LUMINANCE = 0.02  # linear; about 39 in an 8-bit photo
_SHADOW_RATIO, _CLIPPED_VALUE = 0.2, 0.95
# Fractions of the skin between the eyebrows and the mouth.
_MAX_SHADOW_FRACTION, _MAX_CLIPPED_FRACTION, _MAX_OCCLUDED_FRACTION = 0.3, 0.25, 0.06


def list_quality_warnings(
    path: Path,
    portrait: Portrait,
    landmark_error_px: float,
    unwrapped: UnwrappedPhoto,
    delit: DelitTexture,
    glasses: GlassesEstimate | None,
) -> list[str]:
    """Return one warning that lists the faults of the photo at `path`, or none. The textures are that photo's."""
    coords, weights = get_coarse_atlas().coordinates, compute_skin_weights(unwrapped)
    is_central = (weights > 0.15) & (coords.z < 25) & (coords.z > -95) & (coords.abs_x < 55)
    skin_luminance, colors = measure_lit_skin_color(unwrapped) @ LUMINANCE_WEIGHTS, unwrapped.color[is_central]
    angle_deg = estimate_view_angle(portrait.landmarks)

    def exceeds_fraction(mask: Array, fraction: float) -> bool:
        return bool(np.count_nonzero(mask) > fraction * len(mask))

    faults = {
        f"the landmarks are {landmark_error_px:.1f} px from the fitted head": landmark_error_px > MAX_LANDMARK_ERROR_PX,
        f"the face spans only {portrait.face_width_px:.0f} px": portrait.face_width_px < _MIN_FACE_WIDTH_PX,
        f"the face is {angle_deg:.0f}° from frontal": angle_deg > _MAX_VIEW_ANGLE_DEG,
        "the face is underexposed": skin_luminance < _MIN_SKIN_LUMINANCE,
        "the face is overexposed": exceeds_fraction(colors[:, 1] > _CLIPPED_VALUE, _MAX_CLIPPED_FRACTION),
        "much of the face is in deep shadow": exceeds_fraction(
            colors @ LUMINANCE_WEIGHTS < _SHADOW_RATIO * skin_luminance, _MAX_SHADOW_FRACTION
        ),
        "part of the face is occluded": exceeds_fraction(delit.occlusion[is_central] > 0.5, _MAX_OCCLUDED_FRACTION),
        "sunglasses hide the eyes": bool(glasses and glasses.is_tinted),
    }
    reasons = "; ".join(reason for reason, is_present in faults.items() if is_present)
    return [f"The fit to {path.name} is poor: {reasons}. Add a better photo of this person."] if reasons else []
