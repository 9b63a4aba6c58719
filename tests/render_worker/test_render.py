"""`nirvis render`, `nirvis heads` and `nirvis fit-sigma`, run as users run them."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

import nirvis
from nirvis import InputError, Spec
from nirvis.dataset.origins import read_origin_keys
from nirvis.dataset.work_directory import lock_work_directory
from nirvis.engines import create_engine
from nirvis.geometry.alignment import ARCFACE_TEMPLATE
from nirvis.heads.saved import save_head
from nirvis.pipeline.job import RenderJob
from tests.support.cli import build_command, run_nirvis

SMALL_OPTIONS = ("--size", 32, "--pairs", 4, "--identities", 5, "--masks")
SMALL_SPEC = Spec(size=32, pairs=4, identities=5, masks=True)


def read_files(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def save_generated_head(directory, index):
    save_head(nirvis.generate_head(0, index, spec=SMALL_SPEC), directory)


def start_render(output_directory, pattern, *options):
    """Start `nirvis render`, and return its process once a file in `output_directory` matches `pattern`."""
    command = build_command("render", output_directory, *options, "--processes", 1)
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores SIGINT
    )
    while not any(output_directory.glob(pattern)):
        assert process.poll() is None
        time.sleep(0.005)
    return process


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("render") / "out"
    return output_directory, run_nirvis("render", output_directory, *SMALL_OPTIONS, "--processes", 2)


@pytest.fixture
def reference_directory(reference_run):
    return reference_run[0]


@pytest.fixture
def dataset_copy(reference_directory, tmp_path):
    return shutil.copytree(reference_directory, tmp_path / "copy")


def test_dataset_has_the_documented_layout(reference_run):
    directory, result = reference_run
    assert (result.returncode, result.stderr) == (0, "")
    assert "engine: batch" in result.stdout
    assert str(directory / "preview.png") in result.stdout
    patterns = ("identities/{}/vis/{}.png", "identities/{}/nir/{}.png", "masks/{}/{}.png", "identities/{}/shots.json")
    expected = {pattern.format(f"{i:06}", f"{j:03}") for pattern in patterns for i in range(5) for j in range(4)}
    assert set(read_files(directory)) == expected | {"dataset.json", "preview.png"}
    assert not (directory / ".work").exists()

    vis, nir = (
        cv2.imread(str(directory / f"identities/000002/{spectrum}/003.png"), cv2.IMREAD_UNCHANGED)
        for spectrum in ("vis", "nir")
    )
    assert (vis.shape, vis.dtype, nir.shape, nir.dtype) == ((32, 32, 3), np.uint8, (32, 32), np.uint8)
    assert vis[20:22, 10:22, 2].mean() > vis[20:22, 10:22, 0].mean()  # skin has more red than blue

    manifest = json.loads((directory / "dataset.json").read_text())
    assert manifest["format"] == 1 and set(manifest["versions"]) == {"nirvis", "revision", "mitsuba"}
    assert Spec().apply_overrides(manifest["spec"]) == SMALL_SPEC.apply_overrides({"engine": "batch"})
    shots = json.loads((directory / "identities/000000/shots.json").read_text())["shots"]
    centroids = np.mean([shot["landmarks"] for shot in shots], axis=1)
    expected_centroid = (ARCFACE_TEMPLATE.mean(axis=0) + 0.5) * 32 / 112 - 0.5
    assert centroids == pytest.approx(np.tile(expected_centroid, (4, 1)), abs=0.01)


def test_interrupted_and_killed_run_resumes_to_the_same_files_and_keeps_user_files(reference_directory, tmp_path):
    user_files = {".work/lock": b"a", ".work/panoramas/0.npz": b"b", ".work/draft-1/notes.txt": b"c"}
    for name, content in user_files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    for pattern, signal_number, expected_code in (
        (".work/**/header.json", signal.SIGINT, 130),  # exists while an identity is being rendered
        ("identities/000001", signal.SIGKILL, -signal.SIGKILL),
    ):
        process = start_render(tmp_path, pattern, *SMALL_OPTIONS)
        os.killpg(process.pid, signal_number)  # a terminal signals the whole process group
        assert (process.communicate()[1], process.returncode) == (b"", expected_code)
    assert not (tmp_path / "preview.png").exists()
    assert run_nirvis("render", tmp_path, *SMALL_OPTIONS).returncode == 0
    assert read_files(tmp_path) == read_files(reference_directory) | user_files


def test_identity_that_was_stopped_after_one_pair_resumes_to_the_same_files(tmp_path):
    spec, engine = SMALL_SPEC.apply_overrides({"identities": 1}), create_engine("batch")
    events = RenderJob(tmp_path / "resumed", spec, engine=engine).run()
    next(events), next(events)  # the start and the first pair
    events.close()
    assert len(list(tmp_path.glob("resumed/.work/**/vis/*.png"))) == 1
    for name in ("resumed", "uninterrupted"):
        nirvis.render_dataset(tmp_path / name, spec, engine=engine)
    assert read_files(tmp_path / "resumed") == read_files(tmp_path / "uninterrupted")


def test_full_disk_stops_the_run_without_failing_an_identity(dataset_copy, reference_directory):
    max_bytes = (dataset_copy / "dataset.json").stat().st_size
    assert (dataset_copy / "identities/000001/shots.json").stat().st_size > max_bytes

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    shutil.rmtree(dataset_copy / "identities/000001")
    result = run_nirvis("render", dataset_copy, *SMALL_OPTIONS, preexec_fn=limit_file_size)
    assert result.returncode == 1 and "resumes" in result.stderr and "Traceback" not in result.stderr
    assert not (dataset_copy / "failed").exists()
    assert run_nirvis("render", dataset_copy, *SMALL_OPTIONS).returncode == 0
    assert read_files(dataset_copy) == read_files(reference_directory)


def test_more_identities_extend_a_dataset(dataset_copy):
    first_image = dataset_copy / "identities/000000/vis/000.png"
    modification_time = first_image.stat().st_mtime_ns
    nirvis.render_dataset(dataset_copy, SMALL_SPEC.apply_overrides({"identities": 6}))
    assert len(list(dataset_copy.glob("identities/*/nir/*.png"))) == 24
    assert first_image.stat().st_mtime_ns == modification_time
    assert json.loads((dataset_copy / "dataset.json").read_text())["spec"]["identities"] == 6


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seed": 1}, "seed = 0, not 1"),
        ({"flood": {"cone_deg": 30}}, "flood.cone_deg = 70"),
        ({"identities": 2}, "cannot shrink to 2"),
        ({"engine": "cycles"}, "engine = batch, not cycles"),
    ],
)
def test_different_spec_cannot_resume_a_dataset(reference_directory, overrides, message):
    with pytest.raises(InputError, match=message):
        RenderJob(reference_directory, SMALL_SPEC.apply_overrides(overrides))


def test_dataset_that_appears_after_validation_is_validated_too(reference_directory, tmp_path):
    job = RenderJob(tmp_path / "out", SMALL_SPEC.apply_overrides({"seed": 1}))
    shutil.copytree(reference_directory, tmp_path / "out")
    with pytest.raises(InputError, match="seed = 0, not 1"):
        list(job.run())


@pytest.mark.parametrize(("component", "version"), [("revision", 0), ("mitsuba", "3.0.0")])
def test_version_that_renders_differently_cannot_resume_a_dataset(dataset_copy, component, version):
    manifest = json.loads((dataset_copy / "dataset.json").read_text())
    manifest["versions"][component] = version
    (dataset_copy / "dataset.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="renders differently"):
        RenderJob(dataset_copy, SMALL_SPEC)


def test_cycles_dataset_keeps_its_engine_and_does_not_depend_on_partitioning(tmp_path, cycles_engine):
    options = ("--size", 16, "--pairs", 2, "--device", "cpu")
    result = run_nirvis("render", tmp_path / "a", *options, "--identities", 1, "--engine", "cycles", "--processes", 2)
    assert "engine: cycles, processes: 2" in result.stdout
    assert "Fra:" not in result.stdout and "Saved:" not in result.stdout  # Blender's log

    # A caller's engine is recorded too, and overrides "auto" in the next run.
    nirvis.render_dataset(tmp_path / "b", Spec(identities=1, size=16, pairs=2), engine=cycles_engine)
    assert (tmp_path / "a/dataset.json").read_text() == (tmp_path / "b/dataset.json").read_text()
    shutil.rmtree(tmp_path / "b/identities/000000")
    result = run_nirvis("render", tmp_path / "b", *options, "--identities", 1, "--processes", 1)
    assert "engine: cycles" in result.stdout
    assert read_files(tmp_path / "a") == read_files(tmp_path / "b")


def test_locked_directory_is_rejected(dataset_copy):
    with lock_work_directory(dataset_copy):
        result = run_nirvis("render", dataset_copy, *SMALL_OPTIONS)
    assert result.returncode == 2 and "Another nirvis" in result.stderr


def test_invalid_head_is_recorded_and_the_others_are_rendered(tmp_path):
    heads_directory, output_directory = tmp_path / "heads", tmp_path / "out"
    save_generated_head(heads_directory / "valid", 0)
    (heads_directory / "invalid").mkdir()
    (heads_directory / "invalid/head.obj").write_text("v 0 0")
    result = run_nirvis("render", output_directory, "--heads", heads_directory, "--size", 32, "--pairs", 2)
    assert result.returncode == 1 and "head.obj" in result.stderr
    assert "head.obj" in json.loads((output_directory / "failed/invalid.json").read_text())["error"]
    assert [path.name for path in output_directory.glob("identities/*")] == ["valid"]

    shutil.rmtree(heads_directory / "invalid")
    save_generated_head(heads_directory / "new", 1)
    heads_directory = heads_directory.rename(tmp_path / "moved")
    spec = Spec(heads=heads_directory, size=32, pairs=2)
    nirvis.render_dataset(output_directory, spec)
    assert sorted(path.name for path in output_directory.glob("identities/*")) == ["new", "valid"]
    assert not any(output_directory.glob("failed/*"))

    shutil.rmtree(heads_directory / "valid")
    save_generated_head(heads_directory / "valid", 2)
    with pytest.raises(InputError, match=r"files of valid .* have changed"):
        RenderJob(output_directory, spec)


def test_custom_environments_are_validated_used_and_hashed(tmp_path):
    environments, output_directory = tmp_path / "environments", tmp_path / "out"
    environments.mkdir()
    cv2.imwrite(str(environments / "Red.HDR"), np.full((16, 32, 3), (0.1, 0.1, 5), np.float32))
    (environments / "truncated.exr").write_bytes(b"\x76\x2f\x31\x01")
    sensor = {"encoding": "linear16", "vis": {"exposure": 0.03}}  # low, so that the background does not clip
    camera = {"framing": "portrait", "portrait_scale": 4}
    spec = Spec(identities=1, pairs=1, size=32, wavelength=940, environments=environments, sensor=sensor, camera=camera)
    with pytest.raises(InputError, match=r"truncated\.exr"):
        nirvis.render_dataset(output_directory, spec)
    assert not output_directory.exists()

    (environments / "truncated.exr").unlink()
    nirvis.render_dataset(output_directory, spec)
    image = cv2.imread(str(output_directory / "identities/000000/vis/000.png"), cv2.IMREAD_UNCHANGED)
    assert image.dtype == np.uint16 and image[:4, :, 2].mean() > 2.0 * image[:4, :, 0].mean()

    cv2.imwrite(str(environments / "Red.HDR"), np.ones((16, 32, 3), np.float32))
    with pytest.raises(InputError, match="different environment files"):
        RenderJob(output_directory, spec)


def test_unfinished_work_of_a_deleted_dataset_is_not_reused(tmp_path, cycles_engine):
    """`rm -r out/*` leaves the hidden work directory, with the cached environment map and a pair lit by it."""
    output_directory, specs = tmp_path / "out", {}
    for name, bgr in (("blue", (5, 0, 0)), ("red", (0, 0, 5))):
        cv2.imwrite(str(tmp_path / f"{name}.hdr"), np.full((16, 32, 3), bgr, np.float32))
        specs[name] = Spec(identities=1, pairs=2, size=16, environments=tmp_path / f"{name}.hdr")
    events = RenderJob(output_directory, specs["blue"], engine=cycles_engine).run()
    next(events), next(events)  # the start and the first pair
    events.close()
    assert any(output_directory.glob(".work/**/vis/000.png"))
    (output_directory / "dataset.json").unlink()

    nirvis.render_dataset(output_directory, specs["red"], engine=cycles_engine)
    for image_name in ("000.png", "001.png"):
        blue, _, red = cv2.imread(str(output_directory / "identities/000000/vis" / image_name)).mean(axis=(0, 1))
        assert red > blue


def test_saved_head_keeps_its_origin_when_it_is_rendered_again(reference_directory, tmp_path):
    heads_directory, user_file = tmp_path / "heads", tmp_path / "heads/.drafts/notes.txt"
    user_file.parent.mkdir(parents=True)
    user_file.write_text("mine")
    (tmp_path / "spec.toml").write_text("[people]\nglasses = 0.41")
    result = run_nirvis("heads", heads_directory, "--identities", 1, "--size", 32, "--spec", tmp_path / "spec.toml")
    assert result.returncode == 0, result.stderr
    assert user_file.read_text() == "mine" and (heads_directory / "preview.png").is_file()

    (heads_directory / "000000").rename(heads_directory / "renamed")
    nirvis.render_dataset(tmp_path / "out", Spec(heads=heads_directory, seed=9, size=16, pairs=1))
    keys = read_origin_keys(tmp_path / "out")["renamed"]
    assert [name for name, other in read_origin_keys(reference_directory).items() if other & keys] == ["000000"]


def test_built_wheel_renders_the_scan_outside_the_checkout(samples, tmp_path):
    site_directory, repository_root = tmp_path / "site", Path(__file__).parents[2]
    pip_arguments = ["install", "--quiet", "--no-deps", "--target", site_directory, repository_root]
    subprocess.run([sys.executable, "-m", "pip", *pip_arguments], check=True)
    arguments = ["render", "out", "--heads", samples / "heads/lee-perry-smith-obj", "--pairs", "2"]
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    subprocess.run([site_directory / "bin/nirvis", *arguments], cwd=tmp_path, env=environment, check=True)
    assert len(list(tmp_path.glob("out/identities/lee-perry-smith-obj/*/*.png"))) == 4
    assert (site_directory / "nirvis/py.typed").is_file()


def test_fit_sigma_recovers_the_blur_between_two_normal_maps(samples, tmp_path):
    head_directory = samples / "heads/lee-perry-smith-obj"
    normal_map = cv2.imread(str(head_directory / "Infinite-Level_02_Tangent_SmoothUV.jpg"))
    green_map = cv2.resize(normal_map, (256, 256)) * np.uint16(257)
    cv2.imwrite(str(tmp_path / "green.png"), green_map)
    cv2.imwrite(str(tmp_path / "red.png"), cv2.GaussianBlur(green_map, (0, 0), 1))
    result = run_nirvis("fit-sigma", head_directory, tmp_path / "green.png", tmp_path / "red.png", check=True)
    # The map spans about 0.6 m of skin, so one of its 256 texels is slightly more than 2 mm.
    assert 1.5 < float(result.stdout.split()[-1]) < 3.5
