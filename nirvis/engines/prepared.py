"""The inputs of an engine: a head and its shots, with everything that does not depend on light transport."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nirvis.config.quality import (
    QUALITY_PRESETS,
    downsample_textures,
    get_min_texel_mm,
    get_pixel_size_mm,
    resolves_vis_scatter,
)
from nirvis.config.spec import SPECTRA, Spec, Spectrum
from nirvis.heads.face import compute_skin_tone
from nirvis.heads.head import Array, Head, MaterialTextures, MaterialType, Mesh, Part
from nirvis.io.images import LUMINANCE_WEIGHTS
from nirvis.optics.bright_pupil import compute_pupil_albedo, estimate_pupil_diameter_mm
from nirvis.optics.camera import PinholeCamera
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.optics.lighting import Lighting, compute_lighting
from nirvis.optics.nir import NirTextures, compute_nir_textures, uses_measured_model
from nirvis.optics.spectra import SUBSURFACE_FRACTION
from nirvis.sampling.appearance import Appearance
from nirvis.sampling.shots import Shot

_GLINT_WIDTH_MM = 0.6  # at half of its maximum, for CORNEA_ROUGHNESS

type MaterialKey = tuple[MaterialTextures, MaterialType]


def get_material_key(part: Part) -> MaterialKey:
    """Return a key that is equal for the parts that share one material."""
    return part.textures, part.material_type


class PreparedHead:
    """A head with the material parameters of one spec. Create it with `prepare_head`.

    Attributes:
        head: The head, with textures downsampled to the detail that the spec's images resolve.
        spec: The spec.
        skin_tone: (3,) median RGB albedo of the face's bare skin.
        pupil_diameter_mm: The diameter of the pupils, or 0 if the head shows none.
    """

    def __init__(self, head: Head, spec: Spec) -> None:
        self.head, self.spec = head, spec
        self.skin_tone = compute_skin_tone(head)
        self.pupil_diameter_mm = estimate_pupil_diameter_mm(head)
        self._nir_textures: dict[MaterialKey, NirTextures] = {}

    def get_nir_textures(self, part: Part) -> NirTextures:
        """Return the NIR textures of the part's material. They are computed on first use, and then cached."""
        key = get_material_key(part)
        if key not in self._nir_textures:
            merged_part = _merge_parts([other for other in self.head.parts if get_material_key(other) == key])
            self._nir_textures[key] = compute_nir_textures(merged_part, self.skin_tone[0], self.spec)
        return self._nir_textures[key]

    def get_tint(self, part: Part, appearance: Appearance) -> tuple[float, float, float, float]:
        """Return the gains on the part's red, green, blue and NIR diffuse albedo."""
        red, green, blue, nir = appearance.tints.get(part.name, (1.0,) * 4)
        if not self.spec.transform.diffuse:
            nir = float(LUMINANCE_WEIGHTS @ (red, green, blue))
        elif self.spec.nir_model == "paper":
            nir = red
        return red, green, blue, nir

    def get_subsurface_weight(self, spectrum: Spectrum) -> float:
        """Return the fraction of the skin's diffuse light that scatters below the surface."""
        return SUBSURFACE_FRACTION if spectrum == "nir" or resolves_vis_scatter(self.spec) else 0.0

    def resolves_glint(self) -> bool:
        """Return True if several of a path tracer's samples would hit the flood's reflection in a cornea."""
        return QUALITY_PRESETS[self.spec.quality].is_reference or get_pixel_size_mm(self.spec) < _GLINT_WIDTH_MM

    def replace_spec(self, spec: Spec) -> "PreparedHead":
        """Return a copy for `spec` that shares `head`, and the cached NIR textures if `spec` does not change them."""
        prepared_head = copy.copy(self)
        prepared_head.spec = spec
        if _get_nir_settings(spec) != _get_nir_settings(self.spec):
            prepared_head._nir_textures = {}
        return prepared_head

    def has_same_materials(self, other: "PreparedHead") -> bool:
        """Return True if `other`, a result of `replace_spec`, has the same textures and shaders."""
        return (
            self._nir_textures is other._nir_textures
            and self.get_subsurface_weight("vis") == other.get_subsurface_weight("vis")
            and self.resolves_glint() == other.resolves_glint()
        )


@dataclass(frozen=True, eq=False)
class PreparedShot:
    """A shot with its camera and lights in the head's coordinate frame. Create it with `prepare_shot`."""

    shot: Shot
    camera: PinholeCamera
    lighting: dict[Spectrum, Lighting]  # one entry for each spectrum to render
    landmarks_px: Array  # (5, 2) projected landmarks
    pupil_albedo: float = 0.0  # the bright pupil in NIR; see `NirTextures.pupil`
    flood_fraction: float = 0.0  # of the face's irradiance in NIR, if the spec uses the measured model


def prepare_head(head: Head, spec: Spec) -> PreparedHead:
    """Downsample the textures of `head` for the image size and quality of `spec`, and compute its skin tone."""
    if spec.camera.framing == "frame":
        from nirvis.heads.body import add_body  # it imports the generator of people

        head = add_body(head)
    return PreparedHead(downsample_textures(head, get_min_texel_mm(spec)), spec)


def prepare_shot(
    prepared_head: PreparedHead, shot: Shot, environments: EnvironmentLibrary, spectra: Iterable[Spectrum] = SPECTRA
) -> PreparedShot:
    """Compute the camera of `shot`, and its lighting in each of `spectra`.

    Raises:
        InputError: The shot's environment map cannot be read from `environments`.
    """
    head, spec = prepared_head.head, prepared_head.spec
    camera = shot.compute_camera(head, spec)
    environment_map = environments.load_map(shot.lights.environment)
    lighting = compute_lighting(shot, spectra, environment_map, camera, spec)
    pupil_albedo = flood_fraction = 0.0
    if (nir := lighting.get("nir")) and uses_measured_model(spec):
        flood_fraction = nir.flood_intensity / shot.distance_m**2 / np.pi
        emitter_positions, diameter_mm = nir.flood.emitter_positions, prepared_head.pupil_diameter_mm
        pupil_albedo = flood_fraction * compute_pupil_albedo(emitter_positions, camera.position, diameter_mm)
    landmarks_px = camera.project_to_stored_image(shot.compute_landmarks(head))
    return PreparedShot(shot, camera, lighting, landmarks_px, pupil_albedo, flood_fraction)


def _get_nir_settings(spec: Spec) -> tuple:
    """Return the settings that NIR textures depend on. `transform.light` affects only the lights."""
    return spec.wavelength, spec.nir_model, spec.transform.apply_overrides({"light": True})


def _merge_parts(parts: list[Part]) -> Part:
    """Merge the parts of one material, so that the NIR filters cover every UV island of its textures."""
    meshes = [part.mesh for part in parts]
    vertex_offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    merged_mesh = Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.triangles + offset for mesh, offset in zip(meshes, vertex_offsets, strict=True)]),
        np.concatenate([mesh.uvs for mesh in meshes]),
    )
    return Part(parts[0].name, parts[0].material_type, merged_mesh, parts[0].textures)
