"""Calls the installed extension's operators, and reads their results from Blender's data."""

import importlib
import json
import os
import shutil
import time
from pathlib import Path

import bpy
import numpy as np

ADDON_NAME = "bl_ext.user_default.nirvis"
CONFIG = json.loads(os.environ["NIRVIS_CHECK_CONFIG"])
INPUT_DIRECTORY = Path(CONFIG["directory"])
SPEC_PATH, CLI_DATASET = INPUT_DIRECTORY / "spec.json", INPUT_DIRECTORY / "cli"
TASK_TIMEOUT_S = 240
called_operators = set()


def import_ui_module(name):
    return importlib.import_module(f"{ADDON_NAME}.ui.{name}")


def call_operator(name, **properties):
    """Call `nirvis.<name>`. bpy raises an error that the operator reports as a RuntimeError."""
    properties = {key: str(value) if isinstance(value, Path) else value for key, value in properties.items()}
    assert getattr(bpy.ops.nirvis, name)(**properties) == {"FINISHED"}
    called_operators.add(name)


def get_state():
    return bpy.context.scene.nirvis


def load_test_spec():
    """Load the spec of CLI_DATASET, and return the sidebar's state."""
    call_operator("load_spec", filepath=SPEC_PATH)
    assert not get_state().problem
    return get_state()


def copy_head_file(directory, with_landmarks=True):
    """Copy the test head to `directory`, and return its mesh file. With landmarks, the import skips the face search."""
    directory.mkdir(parents=True)
    if with_landmarks:
        shutil.copy(INPUT_DIRECTORY / "landmarks.toml", directory / "head.toml")
    return Path(shutil.copy(INPUT_DIRECTORY / "head.glb", directory))


def get_skin_material():
    return bpy.context.scene.objects["skin"].active_material


def list_data_blocks():
    """Return (collection name, name) of each data block by its session UID, which changes if it is recreated."""
    return {
        data_block.session_uid: (collection_name, data_block.name)
        for collection_name in ("objects", "meshes", "materials", "images", "worlds")
        for data_block in getattr(bpy.data, collection_name)
    }


def read_pixels(image):
    """Return the (H, W, 3) values of an 8-bit image, from 0 to 255."""
    return 255 * np.array(image.pixels[:]).reshape(image.size[1], image.size[0], 4)[::-1, :, :3]


def read_png(path):
    image = bpy.data.images.load(str(path))
    pixels = read_pixels(image)
    bpy.data.images.remove(image)
    return pixels


def read_dataset_pair(dataset_directory, name, shot_index):
    identity_directory = dataset_directory / "identities" / name
    return np.hstack([read_png(identity_directory / spectrum / f"{shot_index:03}.png") for spectrum in ("vis", "nir")])


def render_pair():
    call_operator("render_pair")
    return read_pixels(get_state().pair_image)


def render_viewport_scene():
    """Render the viewport's scene, including its node edits, and return linear pixels."""
    session = importlib.import_module(f"{ADDON_NAME}.cycles.session")
    return session.render_scene(bpy.context.scene, 2, seed=0)


def compute_mean_error(image, expected_image):
    return np.abs(image - expected_image).mean()


def wait_for_task(kind, until=None):
    """Return the task's progress when it ends or `until(progress)` is true. Timers need a window, so this polls."""
    tasks, deadline = import_ui_module("tasks"), time.monotonic() + TASK_TIMEOUT_S
    task = tasks.latest_tasks[kind]
    while tasks.is_running(kind) and not (until and until(task.progress)):
        assert time.monotonic() < deadline, task.progress
        tasks.poll_tasks()
        time.sleep(0.05)
    tasks.poll_tasks()
    return task.progress
