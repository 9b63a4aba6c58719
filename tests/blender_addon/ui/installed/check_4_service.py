import json
import shutil
import socket
import webbrowser
from pathlib import Path

import bpy
import pytest
from layout_recorder import draw_sidebar
from sidebar_driver import (
    ADDON_NAME,
    CLI_DATASET,
    CONFIG,
    INPUT_DIRECTORY,
    call_operator,
    compute_mean_error,
    copy_head_file,
    get_state,
    import_ui_module,
    load_test_spec,
    read_dataset_pair,
    render_pair,
    wait_for_task,
)

DATA_DIRECTORY = INPUT_DIRECTORY / "data"
DASHBOARD_URL = f"{CONFIG['url']}/#token={CONFIG['token']}"
BLENDER_ENVIRONMENTS = Path(bpy.utils.system_resource("DATAFILES", path="studiolights/world"))


@pytest.fixture
def preferences():
    bpy.context.preferences.system.use_online_access = True
    addon_preferences = bpy.context.preferences.addons[ADDON_NAME].preferences
    addon_preferences.address = DASHBOARD_URL
    return addon_preferences


def get_dataset_id():
    return import_ui_module("tasks").latest_tasks["service"].dataset_id


def render_on_service():
    """Queue a dataset, wait until it is done, and return its directory."""
    call_operator("queue")
    progress = wait_for_task("service")
    assert not progress.error
    assert progress.text.startswith("Done"), progress
    return DATA_DIRECTORY / "datasets" / get_dataset_id()


def test_queued_head_renders_as_in_the_sidebar_and_unrelated_files_are_not_uploaded(preferences, tmp_path):
    load_test_spec().spec.pairs = 1
    call_operator("import_head", filepath=copy_head_file(tmp_path / "anna"))
    shutil.copy(CLI_DATASET / "preview.png", tmp_path / "anna/passport.png")
    dataset_directory = render_on_service()
    assert compute_mean_error(read_dataset_pair(dataset_directory, "anna", 0), render_pair()) < 2
    assert not list(DATA_DIRECTORY.rglob("passport.png"))
    call_operator("open_shot", filepath=dataset_directory / "identities/anna/vis/000.png")
    assert (get_state().head_name, get_state().problem) == ("anna", "")


def test_head_directory_and_environments_are_uploaded(preferences, tmp_path):
    for name in ("ben", "cleo"):
        copy_head_file(tmp_path / "scans" / name)
    (tmp_path / "skies").mkdir()
    shutil.copy(BLENDER_ENVIRONMENTS / "city.exr", tmp_path / "skies")
    state = load_test_spec()
    state.spec.pairs, state.spec.environments = 1, str(tmp_path / "skies")
    call_operator("import_head", filepath=tmp_path / "scans")
    assert "ben (of 2)" in draw_sidebar().text
    identities_directory = render_on_service() / "identities"
    assert sorted(path.name for path in identities_directory.iterdir()) == ["ben", "cleo"]
    (shot_record,) = json.loads((identities_directory / "cleo/shots.json").read_text())["shots"]
    assert shot_record["lights"]["environment"] == "city.exr"


def test_environments_are_uploaded_again_only_if_they_changed(preferences, tmp_path):
    def render_and_get_upload_id():
        return json.loads((render_on_service() / "dataset.json").read_text())["spec"]["environments"]

    spec = load_test_spec().spec
    shutil.copy(BLENDER_ENVIRONMENTS / "forest.exr", tmp_path / "sky.exr")
    spec.identities, spec.pairs, spec.environments = 1, 1, str(tmp_path)
    first_upload_id = render_and_get_upload_id()
    assert render_and_get_upload_id() == first_upload_id
    shutil.copy(BLENDER_ENVIRONMENTS / "night.exr", tmp_path / "added.exr")
    upload_directory = DATA_DIRECTORY / "uploads" / render_and_get_upload_id()
    assert sorted(path.name for path in upload_directory.rglob("*.exr")) == ["added.exr", "sky.exr"]


def test_queued_dataset_can_be_cancelled_and_opened_in_the_dashboard(preferences, monkeypatch):
    load_test_spec().spec.identities = 5000
    call_operator("queue")
    assert "/5,000" in wait_for_task("service", until=lambda progress: "/" in progress.text).text
    assert "cancel_queued" in draw_sidebar().operators
    call_operator("cancel_queued")
    assert wait_for_task("service").text.startswith("Cancelled")
    opened_urls = []
    monkeypatch.setattr(webbrowser, "open", opened_urls.append)
    call_operator("open_dashboard")
    assert opened_urls == [f"{DASHBOARD_URL}&dataset={get_dataset_id()}"]


def test_invalid_token_or_address_is_reported(preferences):
    load_test_spec()
    preferences.token = "wrong"
    call_operator("queue")
    assert "rejected the token" in wait_for_task("service").error
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        preferences.address = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        call_operator("queue")
        assert "Cannot reach" in wait_for_task("service").error
    preferences.token = ""
    assert "Set the service's token" in draw_sidebar().text
    with pytest.raises(RuntimeError, match="Token is empty"):
        call_operator("queue")


def test_token_and_address_are_not_saved_in_the_blend_file(preferences, tmp_path):
    load_test_spec()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "study.blend"), compress=False)
    content = (tmp_path / "study.blend").read_bytes()
    assert b"912.3456789" in content
    assert CONFIG["token"].encode() not in content
    assert preferences.address.encode() not in content


def test_service_operators_are_disabled_without_online_access():
    load_test_spec()
    assert not bpy.ops.nirvis.queue.poll()
    assert not bpy.ops.nirvis.open_dashboard.poll()
    assert "Online access is disabled" in draw_sidebar().text
