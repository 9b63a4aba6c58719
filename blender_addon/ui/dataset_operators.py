"""Operators for spec files and for datasets on this machine."""

import json
from pathlib import Path

import bpy

from nirvis.config.presets import PRESETS
from nirvis.config.spec import SPECTRA, Spec
from nirvis.config.spec_file import read_spec, write_spec
from nirvis.dataset.manifest import check_versions
from nirvis.dataset.store import MANIFEST_NAME, Dataset
from nirvis.errors import InputError

from . import assets, tasks, viewport, windows
from .base_operators import BaseOperator, FileOperator, SceneOperator, make_filter_property
from .head_operators import get_current_spec, show_identity
from .local_render import LocalRenderTask
from .spec_properties import apply_preset, get_spec, resolve_path, set_spec


class SaveSpec(FileOperator, SceneOperator):
    """Save the settings as a spec file for nirvis render --spec and the service"""

    bl_idname, bl_label = "nirvis.save_spec", "Save Spec"
    filter_glob: make_filter_property(".json")
    check_existing: bpy.props.BoolProperty(default=True, options={"HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.filepath = self.filepath or "spec.json"
        return super().invoke(context, event)

    def check(self, _: bpy.types.Context) -> bool:
        """Append the suffix in the file browser, so that its overwrite warning applies to the actual path."""
        previous_path, self.filepath = self.filepath, bpy.path.ensure_ext(self.filepath, ".json")
        return self.filepath != previous_path

    def run_operation(self, context: bpy.types.Context) -> str:
        self.check(context)
        if self.path.exists() and not _is_spec_file(self.path):
            raise InputError(f"{self.path} exists and is not a spec file, so it is not replaced. Choose another name.")
        write_spec(self.path, get_spec(context.scene.nirvis))
        return f"Saved {self.path}"


def _is_spec_file(path: Path) -> bool:
    """Return True if `path` contains only settings. `read_spec` also accepts a dataset's manifest."""
    try:
        read_spec(path)
    except InputError:
        return False
    return "spec" not in json.loads(path.read_bytes())


class LoadSpec(FileOperator):
    """Load the settings from a spec file or from a dataset's dataset.json"""

    bl_idname, bl_label, bl_options = "nirvis.load_spec", "Load Spec", {"UNDO"}
    filter_glob: make_filter_property(".json", ".toml")

    def run_operation(self, context: bpy.types.Context) -> None:
        spec, scene = read_spec(self.path), windows.enter_managed_scene(context)
        assets.invalidate_all_caches()
        with viewport.suppress_updates():
            set_spec(scene.nirvis, spec)
            scene.nirvis.shot.record, scene.nirvis.shot.pinned = "", set()
        viewport.handle_property_change(scene)  # keeps the settings if a path is invalid, so that the user can fix it


class ApplyPreset(BaseOperator):
    """Set the pose, the camera, the flood and the NIR sensor to those of a typical device"""

    bl_idname, bl_label, bl_options = "nirvis.apply_preset", "Apply Preset", {"UNDO"}
    preset: bpy.props.EnumProperty(
        name="Preset",
        items=[(name, name.replace("-", " ").title(), item.description) for name, item in PRESETS.items()],
    )

    def run_operation(self, context: bpy.types.Context) -> None:
        scene = windows.enter_managed_scene(context)
        with viewport.suppress_updates():
            apply_preset(scene.nirvis, self.preset)
            scene.nirvis.shot.record = ""
        viewport.handle_property_change(scene)


class OpenShot(FileOperator):
    """Choose an image of a rendered dataset, and show its head, shot and settings in the viewport"""

    bl_idname, bl_label, bl_options = "nirvis.open_shot", "Open Shot", {"UNDO"}
    filter_glob: make_filter_property(".png")

    def run_operation(self, context: bpy.types.Context) -> str:
        dataset_directory, name, spectrum, shot_index = _parse_image_path(self.path)
        dataset = Dataset.open(dataset_directory)
        identity_record = dataset.read_shots(name)
        shot_records = identity_record["shots"]
        if shot_index >= len(shot_records):
            raise InputError(f"{self.path} is shot {shot_index}, but shots.json has only {len(shot_records)} shots.")
        assets.invalidate_head_cache()
        spec = _substitute_missing_paths(dataset.spec, get_current_spec(context))
        names = assets.list_identity_names(spec)
        if name not in names:
            raise InputError(f"{spec.heads} has no head named {name}. Import the dataset's heads and try again.")
        shot_record = json.dumps(shot_records[shot_index])
        state = show_identity(context, spec, names.index(name), index=shot_index, pinned=set(), record=shot_record)
        with viewport.suppress_updates():
            state.spectrum = spectrum
        viewport.update_scene(state.id_data)
        if renderer := _describe_other_renderer(dataset):
            self.report({"WARNING"}, f"{dataset_directory} was rendered by {renderer}, so its images may differ")
        if identity_record["source"]["hash"] != viewport.resolve_state(state).identity.fingerprint:
            cause = (
                f"the files in {spec.heads} have changed" if spec.heads else "another version of nirvis generated it"
            )
            self.report({"WARNING"}, f"The head differs from the one in this shot, because {cause}")
        return f"Showing shot {shot_index} of {name}"


def _describe_other_renderer(dataset: Dataset) -> str | None:
    """Return how the renderer of `dataset` differs from the sidebar's, or None if it does not."""
    if dataset.spec.engine != "cycles":
        return f"the {dataset.spec.engine} engine, not by Cycles"
    try:
        check_versions(dataset.root)
    except InputError:
        return "another version of nirvis or Blender"
    return None


def _parse_image_path(path: Path) -> tuple[Path, str, str, int]:
    """Split DATASET/identities/NAME/SPECTRUM/INDEX.png into its four variables."""
    identity_directory, spectrum = path.parent.parent, path.parent.name
    dataset_directory = identity_directory.parent.parent
    is_image = path.is_file() and spectrum in SPECTRA and path.stem.isdecimal()
    if not (is_image and (dataset_directory / MANIFEST_NAME).exists()):
        raise InputError(f"{path} is not an image of a dataset. Choose a file like identities/000000/nir/000.png.")
    return dataset_directory, identity_directory.name, spectrum, int(path.stem)


def _substitute_missing_paths(dataset_spec: Spec, current_spec: Spec) -> Spec:
    """Use the paths of `current_spec` where a dataset from the service or another machine names missing files."""
    overrides = {
        name: getattr(current_spec, name) or path
        for name in ("heads", "environments")
        if (path := getattr(dataset_spec, name)) and not Path(path).exists()
    }
    return dataset_spec.apply_overrides(overrides)


class RenderDataset(SceneOperator):
    """Render the dataset in a background Blender process. An incomplete dataset in the directory is resumed"""

    bl_idname, bl_label = "nirvis.render_dataset", "Render Dataset"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return (
            super().poll(context)
            and cls.check_condition(context.scene.nirvis.output, "Set the output directory first")
            and cls.check_condition(not tasks.is_running("local"), "A dataset is being rendered")
            and cls.check_landmarks_saved(context)
        )

    def run_operation(self, context: bpy.types.Context) -> None:
        state = context.scene.nirvis
        if not Path(bpy.path.abspath(state.output)).expanduser().is_absolute():
            raise InputError(
                f'Directory "{state.output}" is relative. Use an absolute path, or save the file and start it with //.'
            )
        spec = get_spec(state)
        assets.reject_photos(spec)
        tasks.start_task("local", LocalRenderTask(Path(resolve_path(state.output)), spec, state.device))


class CancelDataset(BaseOperator):
    """Stop rendering. The completed pairs are kept, and the next render into this directory resumes from them"""

    bl_idname, bl_label = "nirvis.cancel_dataset", "Cancel"

    @classmethod
    def poll(cls, _: bpy.types.Context) -> bool:
        return cls.check_condition(tasks.is_running("local"), "No dataset is being rendered")

    def run_operation(self, _: bpy.types.Context) -> None:
        tasks.latest_tasks["local"].cancel()


CLASSES = (SaveSpec, LoadSpec, ApplyPreset, OpenShot, RenderDataset, CancelDataset)
