"""`import nirvis`, and the examples of docs/python.md."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import nirvis
from nirvis.heads.saved import save_head

DOCS_PAGE = Path(__file__).parents[2] / "docs/python.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", DOCS_PAGE.read_text(encoding="utf-8"), re.DOTALL)
SMALL_SPEC = nirvis.Spec(seed=5, identities=2, pairs=2, size=32, masks=True)


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def head():
    return nirvis.generate_head(seed=5, index=1, spec=SMALL_SPEC)


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return nirvis.render_dataset(str(tmp_path_factory.mktemp("api") / "out"), SMALL_SPEC)


def test_calling_process_loads_no_engine_and_keeps_its_environment(tmp_path):
    program = """
import os, sys, nirvis
print(nirvis.__version__, {"numpy", "cv2"} & set(sys.modules))
spec = nirvis.Spec(size=16, pairs=1, identities=1)
head = nirvis.generate_head(spec=spec)
environment = dict(os.environ)
nirvis.render_pairs(head, spec)
nirvis.render_dataset("out", spec)
print({"bpy", "drjit", "mitsuba", "torch", "warp", "celery"} & set(sys.modules), environment == os.environ)
"""
    result = run_python("-c", program, cwd=tmp_path)
    assert (result.stdout, result.stderr) == (f"{nirvis.__version__} set()\nset() True\n", "")


def test_pairs_of_a_generated_head_equal_those_in_the_dataset(head, dataset_directory):
    pairs, identity_directory = nirvis.render_pairs(head, SMALL_SPEC), dataset_directory / "identities/000001"
    stored = json.loads((identity_directory / "shots.json").read_text())
    assert json.loads(json.dumps([head.attributes, pairs.shots])) == [stored["attributes"], stored["shots"]]
    assert (pairs.vis.dtype, pairs.landmarks.shape, len(pairs)) == (np.uint8, (2, 5, 2), 2)
    for images, path in (
        (pairs.vis[..., ::-1], identity_directory / "vis/001.png"),
        (pairs.nir, identity_directory / "nir/001.png"),
        (pairs.masks, dataset_directory / "masks/000001/001.png"),
    ):
        np.testing.assert_array_equal(images[1], cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


def test_rendering_leaves_the_scene_output_and_environment_of_the_caller_unchanged(head, cycles_engine, capfd):
    import bpy

    def get_state():
        return list(bpy.data.objects), bpy.context.scene.render.engine, dict(os.environ)

    expected_state = get_state()
    capfd.readouterr()
    nirvis.render_pairs(head, nirvis.Spec(size=16, pairs=1, engine="cycles"))
    assert get_state() == expected_state and capfd.readouterr() == ("", "")


def test_progress_counts_every_pair(tmp_path):
    progress = []
    nirvis.render_dataset(tmp_path, SMALL_SPEC, processes=1, on_progress=lambda *counts: progress.append(counts))
    assert progress == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_failed_identity_raises_after_the_others_are_rendered(head, tmp_path):
    save_head(head, tmp_path / "heads/valid")
    (tmp_path / "heads/broken").mkdir()
    (tmp_path / "heads/broken/head.obj").write_text("v 0 0")
    spec = nirvis.Spec(heads=tmp_path / "heads", pairs=1, size=16)
    with pytest.raises(nirvis.RenderError, match=r"1 of 2 identities failed.*head\.obj"):
        nirvis.render_dataset(tmp_path / "out", spec)
    assert {path.name for path in tmp_path.glob("out/*/*")} == {"valid", "broken.json"}


def test_rendering_a_head_above_its_detail_size_warns(head):
    with pytest.warns(UserWarning, match="for 32 px crops, and may lack detail with size 49"):
        nirvis.render_pairs(head, nirvis.Spec(size=49, pairs=1, quality="draft"))


def test_load_head_follows_the_working_directory_and_rejects_several_heads(head, tmp_path, monkeypatch):
    for name in ("ann", "bo"):
        save_head(head, tmp_path / name)
    with pytest.raises(nirvis.InputError, match="contains 2 heads"):
        nirvis.load_head(tmp_path)
    monkeypatch.chdir(tmp_path)
    loaded_head = nirvis.load_head("bo")
    assert loaded_head.name == "bo" and np.array_equal(loaded_head.landmarks, head.landmarks)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda head: nirvis.generate_head(index=-1), "index must be an integer of at least 0, not -1"),
        (lambda head: nirvis.generate_head(seed=0.5), "seed must be"),
        (lambda head: nirvis.load_head("missing.glb"), "missing.glb"),
        (lambda head: nirvis.render_pairs("scan.glb"), "head must be"),
        (lambda head: nirvis.render_pairs(head, {"pairs": 1}), "spec must be"),
        (lambda head: nirvis.render_pairs(head, device="cuda"), "device must be one of auto, cpu, gpu, not 'cuda'"),
        (lambda head: nirvis.render_dataset("out", processes=0), "processes must be"),
    ],
)
def test_invalid_argument_is_named(head, call, message):
    with pytest.raises(nirvis.InputError, match=message):
        call(head)


@pytest.mark.cycles
def test_documented_examples_run_as_a_script_without_a_main_guard(head, tmp_path):
    pytest.importorskip("torch")
    from recognition import Model
    from recognition.models import BACKBONES
    from recognition.models.onnx_export import write_onnx

    save_head(head, tmp_path / "saved")
    (tmp_path / "saved/head.glb").rename(tmp_path / "scan.glb")
    write_onnx(Model("shallow", BACKBONES["shallow"](64)), tmp_path / "model.onnx")
    (tmp_path / "examples.py").write_text("\n".join(EXAMPLES))
    result = run_python("examples.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("yaw_deg") == 1 and "wavelength must be" in result.stdout


def test_documented_examples_run_in_a_jupyter_kernel(tmp_path):
    from jupyter_client import KernelManager

    manager = KernelManager(kernel_name="python3", connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel(cwd=tmp_path)
    client, messages = manager.client(), []
    try:
        client.wait_for_ready(timeout=120)
        for example in EXAMPLES:
            if "generate_head" in example or "render_dataset" in example:
                reply = client.execute_interactive(example, timeout=600, output_hook=messages.append)
                assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    (line,) = "".join(message["content"].get("text", "") for message in messages).splitlines()
    assert "yaw_deg" in line and len(list(tmp_path.glob("out/identities/*/*/*.png"))) == 8


def test_render_pairs_uses_an_environment_map_that_was_replaced_between_calls(head, tmp_path):
    spec, colors = SMALL_SPEC.apply_overrides({"environments": str(tmp_path)}), []
    for bgr in ((0.1, 0.1, 1), (1, 0.1, 0.1)):
        cv2.imwrite(str(tmp_path / "room.hdr"), np.full((16, 32, 3), bgr, np.float32))
        colors.append(nirvis.render_pairs(head, spec).vis.mean(axis=(0, 1, 2)))
    assert colors[1][2] > colors[0][2] + 10
