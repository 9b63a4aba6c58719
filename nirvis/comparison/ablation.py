"""Compares one identity's real NIR photos with renders of its head, for each step of the NIR transform."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from nirvis.calibration.flood_model import BASIS_DIRECTIONS_DEG, light_by_flood
from nirvis.calibration.people import render_nir_shots
from nirvis.config.quality import get_min_texel_mm
from nirvis.config.spec import Spec
from nirvis.engines import PreparedHead, RenderEngine, prepare_head
from nirvis.errors import InputError
from nirvis.heads.head import Array
from nirvis.heads.reconstruction.assembly import Reconstruction
from nirvis.heads.reconstruction.fitting import fit_pose
from nirvis.heads.reconstruction.landmark_term import FACE_LANDMARK_COUNT
from nirvis.heads.reconstruction.portrait import Portrait, detect_portrait
from nirvis.heads.reconstruction.source import PhotoSource
from nirvis.io.images import quantize_image
from nirvis.optics.camera import get_crop_scale
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.optics.sensor import apply_sensor_model
from nirvis.photos.catalog import PhotoCatalog
from nirvis.photos.warping import apply_similarity, rasterize_polygon, warp_image
from nirvis.sampling.shots import LightParameters, SensorParameters, Shot, sample_parameters

from .light_fit import LightLayers, fit_light, list_ambient_shots
from .photo_matching import fit_portrait_to_camera, make_shot_from_pose, warp_portrait_to_camera

# The field of `spec.transform` that each step enables.
_TRANSFORM_STEPS = {"+ light": "light", "+ normals": "normals", "+ roughness": "roughness", "+ albedo": "diffuse"}
ABLATION_STEPS = ("grey VIS", *_TRANSFORM_STEPS, "+ measured")
_INDOOR_ENVIRONMENT = "tungsten/thatch_chapel.exr"
_FACE_MASK_SCALE = 0.92  # of the landmarks' convex hull; tuned by eye to exclude the background
_INITIAL_FACE_LEVEL, _EXPOSURE_ITERATIONS = 0.2, 8


@dataclass(frozen=True, eq=False)
class PhotoComparison:
    photo_path: str
    mse: list[float]  # for each of ABLATION_STEPS, with the fitted light and camera
    unfitted_mse: list[float]  # with the spec's light and camera, of which only the exposure is matched
    light: dict[str, float]  # the fitted parameters of the last step
    tiles: list[Array]  # the VIS photo, the NIR photo, and the render of each step


@dataclass(frozen=True, eq=False)
class _Reference:
    """A real NIR photo in the framing of the shot that reproduces its pose."""

    path: Path
    shot: Shot
    image: Array  # (H, W) uint8
    face_mask: Array  # (H, W) bool


class IdentityComparator:
    """Compares the identities in `pairs_directory`, rendering with `engine`."""

    def __init__(self, pairs_directory: Path, spec: Spec, bit_depth: int | None, engine: RenderEngine) -> None:
        self._spec, self._engine = spec, engine
        self._source = PhotoSource(pairs_directory, bit_depth=bit_depth)
        self._catalog = PhotoCatalog(pairs_directory, bit_depth=bit_depth)
        self._environments = EnvironmentLibrary(spec.environments)
        names = self._environments.names
        self._lights = LightParameters(
            _INDOOR_ENVIRONMENT if _INDOOR_ENVIRONMENT in names else names[0],
            flood_ratio=math.sqrt(math.prod(spec.flood.ratio)),
        )

    def compare_identity(self, name: str, nir_files: Sequence[PurePosixPath]) -> Iterator[PhotoComparison | str]:
        """Yield a comparison for each of `nir_files`, or the error message of a photo that cannot be used.

        Raises:
            InputError: No head can be built from the identity's VIS photos.
        """
        reconstruction = self._source.reconstruct(name, get_min_texel_mm(self._spec))
        references = []
        for file in nir_files:
            path = self._catalog.directory / file
            try:
                portrait, _ = detect_portrait(self._catalog.read_photo(file), path)
            except InputError as error:
                yield str(error)
            else:
                references.append(self._make_reference(reconstruction, portrait, path))
        if not references:
            return
        vis_camera = make_shot_from_pose(reconstruction.pose).compute_camera(reconstruction.head, self._spec)
        vis = warp_portrait_to_camera(reconstruction.portrait, reconstruction.pose, reconstruction.shape, vis_camera)
        step_heads = [prepare_head(reconstruction.head, self._spec)]
        for step_spec in build_ablation_specs(self._spec):
            step_heads.append(step_heads[-1].replace_spec(step_spec))
        for reference in references:
            yield self._compare_photo(step_heads[1:], reference, vis)

    def _make_reference(self, reconstruction: Reconstruction, portrait: Portrait, path: Path) -> _Reference:
        shape, size = reconstruction.shape, self._spec.size
        pose = fit_pose(shape, portrait)
        shot = make_shot_from_pose(pose, self._lights)
        camera = shot.compute_camera(reconstruction.head, self._spec)
        image = cv2.cvtColor(warp_portrait_to_camera(portrait, pose, shape, camera), cv2.COLOR_RGB2GRAY)
        similarity = fit_portrait_to_camera(portrait, pose, shape, camera)
        landmarks = apply_similarity(similarity, portrait.landmarks[:FACE_LANDMARK_COUNT, :2])
        hull = cv2.convexHull(landmarks.astype(np.float32))[:, 0]
        outline = hull.mean(axis=0) + _FACE_MASK_SCALE * (hull - hull.mean(axis=0))
        is_in_photo = warp_image(portrait.valid_mask, similarity, size, cv2.BORDER_CONSTANT) > 0.99
        return _Reference(path, shot, image, (rasterize_polygon(outline, size) > 0) & is_in_photo)

    def _compare_photo(self, step_heads: list[PreparedHead], reference: _Reference, vis: Array) -> PhotoComparison:
        """Fit the flood's direction on the last step, and then the other parameters on each step.

        The first fit has no fill lights, which could replace the flood.
        """
        shot, photo, face_mask = reference.shot, reference.image, reference.face_mask
        ambient_shots = list_ambient_shots(shot)
        flood_shots = [light_by_flood(shot, direction_deg) for direction_deg in BASIS_DIRECTIONS_DEG.tolist()]
        (with_wall,), floods, ambient = self._render_groups(
            step_heads[-1], [light_by_flood(shot, (0, 0), background_level=1)], flood_shots, ambient_shots[:1]
        )
        wall = np.maximum(with_wall - floods[0], 0)
        layers = LightLayers(floods, ambient, wall, shot.distance_m, get_crop_scale(self._spec.camera))
        first_fit, _ = fit_light(layers, photo, face_mask)
        flood_shot = light_by_flood(shot, (first_fit["flood_x_deg"], first_fit["flood_y_deg"]))
        fitted_images, unfitted_images = [], []
        for head in step_heads:
            flood_shots = [flood_shot] if head.spec.transform.light else []
            (unfitted,), floods, ambient = self._render_groups(head, [shot], flood_shots, ambient_shots)
            parameters, image = fit_light(replace(layers, floods=floods, ambient=ambient), photo, face_mask)
            fitted_images.append(quantize_image(image))
            unfitted_images.append(match_exposure(unfitted, photo, face_mask, self._spec))
        mse, unfitted_mse = (
            [float(np.mean((image[face_mask] / 255 - photo[face_mask] / 255) ** 2)) for image in images]
            for images in (fitted_images, unfitted_images)
        )
        light = first_fit | parameters
        return PhotoComparison(str(reference.path), mse, unfitted_mse, light, [vis, photo, *fitted_images])

    def _render_groups(self, head: PreparedHead, *groups: list[Shot]) -> list[list[Array]]:
        """Render the shots of all `groups` as one batch, and return the linear images in the same groups."""
        shots = [shot for group in groups for shot in group]
        renders = iter(render_nir_shots(head, shots, self._engine, self._environments))
        return [[next(renders).image for _ in group] for group in groups]


def build_ablation_specs(spec: Spec) -> list[Spec]:
    """Return a spec for each of `ABLATION_STEPS`. The steps are cumulative; "+ albedo" is the paper's full model."""
    fields = list(_TRANSFORM_STEPS.values())
    transforms = [{field: index < count for index, field in enumerate(fields)} for count in range(len(fields) + 1)]
    paper_specs = [spec.apply_overrides({"nir_model": "paper", "transform": transform}) for transform in transforms]
    return [*paper_specs, paper_specs[-1].apply_overrides({"nir_model": "measured"})]


def match_exposure(linear_image: Array, reference_image: Array, face_mask: Array, spec: Spec) -> Array:
    """Return `linear_image` as uint8, exposed so that its mean in `face_mask` is that of `reference_image`.

    The sensor has the midpoint of each range in `spec.sensor.nir`, and no noise.
    """
    parameters = replace(sample_parameters(SensorParameters, spec.sensor.nir), noise=0)
    sensor = replace(spec.sensor, encoding="display8")
    rng = np.random.default_rng(0)
    gain = _INITIAL_FACE_LEVEL / max(float(linear_image[face_mask].mean()), 1e-9)
    for _ in range(_EXPOSURE_ITERATIONS):
        image = apply_sensor_model(linear_image * gain, parameters, sensor, rng)
        # The square approximately inverts the sensor's gamma.
        gain *= ((reference_image[face_mask].mean() + 1) / (image[face_mask].mean() + 1)) ** 2
    return image
