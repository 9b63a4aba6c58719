import json

import bpy
import pytest
from layout_recorder import draw_sidebar
from sidebar_driver import (
    CLI_DATASET,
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


def test_saved_spec_equals_cli_spec_exactly(tmp_path):
    spec = load_test_spec().spec
    call_operator("save_spec", filepath=tmp_path / "spec")
    expected_spec = json.loads((CLI_DATASET / "dataset.json").read_text())["spec"]
    assert json.loads((tmp_path / "spec.json").read_text()) == expected_spec
    spec.wavelength, spec.pose.yaw_deg = 940.1, (20.3, -10)
    call_operator("save_spec", filepath=tmp_path / "spec.json")
    saved_spec = json.loads((tmp_path / "spec.json").read_text())
    assert (saved_spec["wavelength"], saved_spec["pose"]["yaw_deg"]) == (940.1, [-10, 20.3])


def test_engine_of_a_loaded_spec_is_saved_but_local_renders_use_cycles(tmp_path):
    def get_saved_engine():
        call_operator("save_spec", filepath=tmp_path / "spec.json")
        return json.loads((tmp_path / "spec.json").read_text())["engine"]

    (tmp_path / "spec.json").write_text(json.dumps({"engine": "batch", "identities": 1, "pairs": 1, "size": 32}))
    call_operator("load_spec", filepath=tmp_path / "spec.json")
    assert get_saved_engine() == "batch"
    get_state().output = str(tmp_path / "out")
    call_operator("render_dataset")
    assert wait_for_task("local").text == "1 identities done"
    assert json.loads((tmp_path / "out/dataset.json").read_text())["spec"]["engine"] == "cycles"
    get_state().spec.quality = "reference"
    assert (get_state().problem, get_saved_engine()) == ("", "auto")


def test_save_spec_does_not_replace_other_files(tmp_path):
    load_test_spec()
    (tmp_path / "results.json").write_text('{"rank_1": 0.9}')
    (tmp_path / "backup.json").write_bytes((CLI_DATASET / "dataset.json").read_bytes())
    for path in (*tmp_path.iterdir(), CLI_DATASET / "dataset.json", CLI_DATASET / "identities/000000/shots.json"):
        expected_content = path.read_bytes()
        with pytest.raises(RuntimeError, match="is not a spec file"):
            call_operator("save_spec", filepath=path)
        assert path.read_bytes() == expected_content


def test_opened_shot_renders_as_in_its_dataset():
    with pytest.raises(RuntimeError, match="not an image of a dataset"):
        call_operator("open_shot", filepath=CLI_DATASET / "preview.png")
    call_operator("open_shot", filepath=CLI_DATASET / "identities/000001/nir/000.png")
    shot_record = json.loads((CLI_DATASET / "identities/000001/shots.json").read_text())["shots"][0]
    assert (get_state().spectrum, get_state().head_name) == ("nir", "000001")
    assert list(bpy.context.scene.camera.location) == pytest.approx(shot_record["camera"]["position"], abs=1e-5)
    assert compute_mean_error(render_pair(), read_dataset_pair(CLI_DATASET, "000001", 0)) < 0.5


def test_cancelled_dataset_resumes_and_equals_cli_dataset(tmp_path):
    state, output_directory = load_test_spec(), tmp_path / "out"
    state.output, state.device, state.spec.identities = str(output_directory), "cpu", 500
    call_operator("render_dataset")
    assert "pairs" in wait_for_task("local", until=lambda progress: progress.fraction).text
    assert "cancel_dataset" in draw_sidebar().operators
    assert not bpy.ops.nirvis.render_dataset.poll()
    call_operator("cancel_dataset")
    assert wait_for_task("local").text.startswith("Cancelled")
    # A dataset cannot shrink, so edit its manifest instead of rendering 500 identities.
    manifest_path = output_directory / "dataset.json"
    manifest_path.write_text(manifest_path.read_text().replace('"identities": 500', '"identities": 2'))
    state.spec.identities = 2
    call_operator("render_dataset")
    assert wait_for_task("local").text.endswith("identities done")
    assert (output_directory / "preview.png").exists()
    for name, index in (("000000", 0), ("000000", 1), ("000001", 1)):
        expected_pair = read_dataset_pair(CLI_DATASET, name, index)
        assert compute_mean_error(read_dataset_pair(output_directory, name, index), expected_pair) < 0.1


def test_failed_heads_are_reported_and_others_are_rendered(tmp_path):
    copy_head_file(tmp_path / "heads/anna")  # a GLB file, which needs a Blender reader in the background process
    for index in range(5):
        (tmp_path / f"heads/junk{index}").mkdir()
        (tmp_path / f"heads/junk{index}/junk.obj").write_text("not a mesh")
    state = load_test_spec()
    state.output, state.spec.pairs, state.spec.heads = str(tmp_path / "out"), 1, str(tmp_path / "heads")
    call_operator("render_dataset")
    assert wait_for_task("local").text == "1 identities done, 5 failed"
    assert "junk4-junk failed:" in draw_sidebar().text
    assert "Earlier warnings:" in draw_sidebar().text
    assert "junk.obj" in json.loads(next((tmp_path / "out/failed").iterdir()).read_text())["error"]


def test_output_directory_with_other_files_is_rejected(tmp_path):
    (tmp_path / "thesis.tex").touch()
    load_test_spec().output = str(tmp_path)
    call_operator("render_dataset")
    assert "contains other files, such as thesis.tex" in wait_for_task("local").error
    assert "thesis.tex" in draw_sidebar().text
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
    assert import_ui_module("tasks").poll_tasks() is None
