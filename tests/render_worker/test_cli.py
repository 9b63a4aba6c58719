"""The behaviour of the `nirvis` command that needs no render engine."""

import shutil
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest
from PIL import Image

from nirvis import InputError, Spec
from nirvis.pipeline.estimate import format_byte_count
from nirvis.pipeline.job import RenderJob
from tests.support.cli import run_nirvis

# Sends SIGINT to the process when it first imports the module that the first argument names.
INTERRUPTING_PROGRAM = """
import signal, sys
module = sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == module and signal.raise_signal(signal.SIGINT))
from render_worker.cli import main
main()
"""


def test_version_is_that_of_the_distribution():
    assert run_nirvis("--version").stdout == f"nirvis {metadata.version('nirvis')}\n"


def test_help_mentions_training_and_imports_no_large_library():
    command = [sys.executable, "-X", "importtime", "-m", "render_worker", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "python -m recognition.train" in result.stdout and "typer" in imported_modules
    assert not imported_modules & {"bpy", "celery", "cv2", "numpy", "torch"}


@pytest.mark.parametrize(
    ("module", "command"), [("typer", "--help"), ("numpy", "render"), ("cv2", "heads"), ("numpy.linalg", "render")]
)
def test_interrupt_during_an_import_prints_no_traceback(module, command, tmp_path):
    arguments = [sys.executable, "-c", INTERRUPTING_PROGRAM, module, command, tmp_path / "out"]
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("render out --engine cycles", "cycles"),
        ("render out --quality reference", "cycles"),
        ("render out --photos face.png", "photos"),
        ("heads out --photos face.png", "photos"),
        ("align face.png out", "photos"),
        ("worker", "worker"),
    ],
)
def test_command_without_its_extra_names_the_extra(arguments, extra, tmp_path, monkeypatch):
    blocked_modules = ["bpy", "celery", "flatbuffers", "onnx", "pillow_heif", "pydantic_settings", "redis", "tflite"]
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({blocked_modules}))")
    Image.new("RGB", (64, 64)).save(tmp_path / "face.png")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = run_nirvis(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 2 and f"[{extra}]" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["thesis.tex", "dataset.json", ".work"])
def test_directory_with_a_user_file_is_rejected_and_unchanged(tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    result = run_nirvis("render", tmp_path)
    assert result.returncode == 2 and str(tmp_path) in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"format": 1}')]


def test_dry_run_prints_the_cost_and_writes_nothing(tmp_path):
    (spec_file := tmp_path / "spec.toml").write_text("pairs = 7\nidentities = 5")
    result = run_nirvis("render", tmp_path / "out", "--spec", spec_file, "--identities", 100, "--dry-run")
    assert "700 pairs" in result.stdout and "MB" in result.stdout and "Time" in result.stdout
    assert not (tmp_path / "out").exists()


def test_job_larger_than_the_disk_is_rejected_before_it_starts(tmp_path):
    with pytest.raises(InputError, match=r"needs about [\d,.]+ TB, but its disk has .* free"):
        RenderJob(tmp_path / "out", Spec(identities=10_000, pairs=10_000, size=2048))


def test_small_job_on_a_full_disk_reports_a_nonzero_size(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(InputError, match=r"needs about [1-9][\d.]+ kB, but its disk has 0 bytes free"):
        RenderJob(tmp_path / "out", Spec(identities=1, pairs=1))


@pytest.mark.parametrize(("byte_count", "expected"), [(999, "999 bytes"), (35_200, "35.2 kB"), (2 * 10**9, "2.0 GB")])
def test_byte_count_uses_the_largest_unit(byte_count, expected):
    assert format_byte_count(byte_count) == expected
