"""Keeps the nirvis scene consistent with the sidebar's properties."""

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import bpy

from nirvis.config.spec import Spec, Spectrum
from nirvis.errors import InputError, describe_failure
from nirvis.io.images import LUMINANCE_WEIGHTS
from nirvis.optics.environments import find_blender_environments
from nirvis.optics.sensor import compute_metering_target
from nirvis.optics.spectra import compute_skin_nir_albedo
from nirvis.sampling.shots import Shot
from nirvis.version import VERSION

from ..cycles.scene import CyclesScene
from . import assets, landmarks, node_edits, ownership, status_bar
from .assets import LoadedIdentity
from .shot_properties import get_requested_environment, resolve_shot, write_shot_properties
from .spec_properties import get_spec

SCENE_FORMAT = 1
# Shader nodes gain sockets between Blender releases, which changes the hashes that detect node edits.
_CURRENT_VERSIONS = f"nirvis {VERSION}, Blender {bpy.app.version[0]}.{bpy.app.version[1]}"
_PREVIEW_SAMPLE_COUNT = 64
_MEAN_SHADING = 0.8  # our estimate of the mean cosine term over the lit side of a face
_MIN_REFLECTANCE = 0.01  # bounds the exposure for black skin textures


class ResolvedState(NamedTuple):
    spec: Spec
    identity: LoadedIdentity
    shot: Shot


@dataclass
class _Session:
    cycles_scene: CyclesScene | None = None
    scene_uid: int = 0
    updates_suppressed: bool = False


_session = _Session()


@contextlib.contextmanager
def suppress_updates() -> Iterator[None]:
    """Inside this block, setting a property does not update the scene."""
    previous_value, _session.updates_suppressed = _session.updates_suppressed, True
    try:
        yield
    finally:
        _session.updates_suppressed = previous_value


def are_updates_suppressed() -> bool:
    return _session.updates_suppressed


def release_scene() -> None:
    """Drop the references to Blender's data, which undo and file loads invalidate. The next update reacquires them."""
    _session.cycles_scene = None


def is_from_other_version(state: Any) -> bool:
    """Return True if another release of nirvis or Blender built the scene's head. The next update rebuilds it."""
    return bool(state.built_head) and state.built_versions != _CURRENT_VERSIONS


def list_environment_names(scene: Any) -> Sequence[str]:
    with contextlib.suppress(InputError):
        return assets.open_environments(get_spec(scene.nirvis).environments).names
    return ()


def resolve_state(state: Any) -> ResolvedState:
    """Return the spec, the identity and the shot that `state` describes, without changing the scene.

    Raises:
        InputError: A setting or a file is invalid, or the scene has a newer format.
    """
    if state.format > SCENE_FORMAT:
        raise InputError(f"This scene has format {state.format}, but the maximum is {SCENE_FORMAT}. Upgrade nirvis.")
    spec = get_spec(state)
    # Blender's own maps were the defaults up to nirvis 0.3.0, so the pins and shots that it saved refer to them.
    requested_environment = get_requested_environment(state.shot)
    if (
        not spec.environments
        and requested_environment
        and (find_blender_environments() / requested_environment).is_file()
    ):
        spec = spec.apply_overrides({"environments": str(find_blender_environments())})
    identity = assets.load_identity(spec, state.identity)
    environment_names = assets.open_environments(spec.environments).names
    shot = resolve_shot(state.shot, spec, identity.name, identity.head, environment_names)
    return ResolvedState(spec, identity, shot)


def handle_property_change(scene: Any) -> None:
    """Update `scene`. A property's callback has no operator to report an error, so it goes to the status bar."""
    if scene.nirvis.is_ours and not are_updates_suppressed():
        try:
            update_scene(scene)
        except Exception as error:
            status_bar.show_message(describe_failure(error))


def update_scene(scene: Any) -> None:
    """Rebuild the parts of `scene` that its properties affect. An exception is also stored in `state.problem`."""
    state = scene.nirvis
    try:
        with suppress_updates():
            resolved_state = resolve_state(state)
            if any(part_object.mode != "OBJECT" for part_object in ownership.get_part_objects(scene).values()):
                raise InputError("A part of the head is not in Object Mode. Switch to Object Mode.")
            try:
                _apply_state(scene, *resolved_state)
            except (ReferenceError, KeyError):  # the user deleted a managed object or the world's nodes
                release_scene()
                ownership.remove_managed_data(scene, remove_parts=False, remove_world=True)
                _apply_state(scene, *resolved_state)
    except Exception as error:
        release_scene()
        state.problem = describe_failure(error)
        raise
    state.format, state.problem = SCENE_FORMAT, ""


def _apply_state(scene: Any, spec: Spec, identity: LoadedIdentity, shot: Shot) -> None:
    state, spec = scene.nirvis, shot.pin_wavelength(spec)
    ownership.untag_user_duplicates(scene)
    with node_edits.track_managed_changes(scene):
        if _session.cycles_scene is None or _session.scene_uid != scene.session_uid:
            _session.cycles_scene, _session.scene_uid = _acquire_scene(scene, spec, identity), scene.session_uid
        cycles_scene, previous_objects = _session.cycles_scene, set(scene.objects)
        try:
            cycles_scene.update_spec(spec, assets.open_environments(spec.environments))
            if state.built_head != identity.cache_key:
                cycles_scene.load_head(identity.head)
            _record_build(state, identity, spec)
            cycles_scene.show_shot(shot, state.spectrum)
        finally:
            ownership.tag_new_data(cycles_scene, previous_objects)
    landmarks.update_handles(scene, identity.head, shot, is_visible=bool(spec.heads) and state.show_landmarks)
    _configure_preview(cycles_scene, shot, state.spectrum)
    write_shot_properties(state.shot, shot)
    _write_head_properties(state, identity)


def _acquire_scene(scene: Any, spec: Spec, identity: LoadedIdentity) -> CyclesScene:
    """Wrap `scene` with new lamps. Its camera, its head if that is current, and an edited world are reused."""
    state = scene.nirvis
    is_head_current = state.built_head == identity.cache_key and not is_from_other_version(state)
    is_world_edited = node_edits.is_edited(scene.world)
    ownership.remove_managed_data(scene, remove_parts=not is_head_current, remove_world=not is_world_edited)
    previous_objects, previous_world = set(scene.objects), scene.world
    built_spec = Spec().apply_overrides(json.loads(state.built_spec)) if is_head_current else spec
    cycles_scene = CyclesScene(scene, built_spec, assets.open_environments(spec.environments))
    if ownership.is_managed(previous_world):
        bpy.data.worlds.remove(cycles_scene.lights.world)
        cycles_scene.lights.world = scene.world = previous_world
    cameras = (scene_object for scene_object in previous_objects if scene_object.type == "CAMERA")
    if previous_camera := next(filter(ownership.is_managed, cameras), None):
        # A 3D view leaves the camera perspective when its camera is removed.
        bpy.data.batch_remove([cycles_scene.camera, cycles_scene.camera.data])
        cycles_scene.camera = scene.camera = previous_camera
    cycles_scene.load_head(identity.head)
    cycles_scene.blender_head.adopt_objects(ownership.get_part_objects(scene))
    ownership.tag_new_data(cycles_scene, previous_objects)
    _record_build(state, identity, built_spec)
    return cycles_scene


def _record_build(state: Any, identity: LoadedIdentity, spec: Spec) -> None:
    state.built_head, state.built_spec = identity.cache_key, json.dumps(spec.to_dict())
    state.built_versions = _CURRENT_VERSIONS


def _configure_preview(cycles_scene: CyclesScene, shot: Shot, spectrum: Spectrum) -> None:
    """Set the viewport's render settings. It has no image to meter, so its exposure derives from the skin's albedo."""
    scene, spec, skin_tone = cycles_scene.scene, cycles_scene.spec, cycles_scene.blender_head.skin_tone
    albedo = float(skin_tone @ LUMINANCE_WEIGHTS)
    exposure = shot.captures[spectrum].exposure
    target = compute_metering_target(exposure, albedo if spectrum == "vis" else None, spec.sensor)
    if spectrum == "nir" and spec.transform.diffuse:
        red_albedo = skin_tone[0]
        albedo = compute_skin_nir_albedo(red_albedo, spec.wavelength_nm) if spec.nir_model == "measured" else red_albedo
    scene.view_settings.exposure = math.log2(target / max(albedo * _MEAN_SHADING, _MIN_REFLECTANCE))
    scene.render.use_persistent_data = False  # F12 would otherwise render with replaced textures
    scene.cycles.preview_samples = _PREVIEW_SAMPLE_COUNT
    scene.cycles.device = "GPU"  # the device in the user's preferences, or the CPU if there is none


def _write_head_properties(state: Any, identity: LoadedIdentity) -> None:
    head = identity.head
    state.identity, state.head_name, state.head_count = identity.index, identity.name, identity.identity_count
    state.has_expressions = any(not name.startswith("gaze") for part in head.parts for name in part.mesh.morphs)
    state.has_accessories = bool(head.accessories)
    state.warnings = "\n".join((*identity.source_warnings, *head.warnings))
    state.notes = "\n".join(note for note in head.notes if note not in head.warnings)
