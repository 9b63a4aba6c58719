"""Inputs and expected outputs for the service's tests."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import cv2
import numpy as np


def make_zip(files):
    """Return a Deflate zip of `files`, which maps a name or `ZipInfo` to its content."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_environment_map():
    """Return a 32 x 16 Radiance .hdr file with a vertical gradient."""
    radiance = np.linspace(2, 0.2, 16, dtype=np.float32)[:, None, None] * np.ones((16, 32, 3), np.float32)
    return cv2.imencode(".hdr", radiance)[1].tobytes()


def read_tree(directory):
    """Return the content of every file under `directory`, by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def read_archive(content, dataset_id):
    """Return the content of every file in a dataset's tar archive, by path relative to the dataset."""
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {
            Path(member.name).relative_to(dataset_id).as_posix(): archive.extractfile(member).read()
            for member in archive
        }


def render_with_cli(spec, directory):
    """Run `nirvis render` on `spec`, and return its output directory, which is in `directory`."""
    spec_path, output_directory = directory / "spec.json", directory / "cli-output"
    spec_path.write_text(json.dumps(spec))
    arguments = ["render", output_directory, "--spec", spec_path, "--processes", "1", "--device", "cpu"]
    result = subprocess.run([sys.executable, "-m", "render_worker", *arguments], capture_output=True, text=True)
    assert result.returncode in (0, 1), result.stderr  # 1 means that some identities failed
    return output_directory
