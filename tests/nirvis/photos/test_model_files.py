"""The real pip downloads from a local directory of wheels."""

import os
import subprocess
import sys
import zipfile

import pytest

from nirvis.errors import InputError
from nirvis.photos.model_files import FACE_MESH, read_model_files


@pytest.fixture(scope="module")
def model_contents():
    return read_model_files()


@pytest.fixture
def wheel_directory(tmp_path, monkeypatch, model_contents):
    """An empty directory that is pip's only source. The cache is empty too."""
    directory = tmp_path / "wheels"
    directory.mkdir()
    monkeypatch.delenv("NIRVIS_FACE_MODELS", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(directory))
    return directory


def write_wheel(directory, contents):
    with zipfile.ZipFile(directory / "mediapipe-0.10.21-py3-none-any.whl", "w") as wheel:
        metadata_directory = "mediapipe-0.10.21.dist-info"
        wheel.writestr(f"{metadata_directory}/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n")
        wheel.writestr(f"{metadata_directory}/WHEEL", "Wheel-Version: 1.0\n")
        for model, content in contents.items():
            wheel.writestr(f"mediapipe/modules/{model.module_path}", content)


def test_concurrent_processes_repair_a_corrupt_cache_that_then_works_offline(tmp_path, wheel_directory, model_contents):
    cache_directory = tmp_path / "cache/nirvis/face-models"
    cache_directory.mkdir(parents=True)
    (cache_directory / FACE_MESH.name).write_bytes(b"truncated")
    write_wheel(wheel_directory, model_contents)
    command = [sys.executable, "-m", "nirvis.photos.model_files", cache_directory]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    next(wheel_directory.iterdir()).unlink()
    assert read_model_files() == model_contents


@pytest.mark.usefixtures("wheel_directory")
def test_failed_download_names_the_offline_alternative():
    with pytest.raises(InputError, match=r"could not be downloaded.*NIRVIS_FACE_MODELS"):
        read_model_files()


def test_model_with_another_hash_is_rejected(tmp_path, wheel_directory, model_contents):
    write_wheel(wheel_directory, model_contents | {FACE_MESH: b"another model"})
    with pytest.raises(InputError, match=f"{FACE_MESH.name} with SHA-256"):
        read_model_files()
    assert not list(tmp_path.rglob(FACE_MESH.name))


@pytest.mark.usefixtures("wheel_directory")
def test_user_directory_is_verified_and_replaces_the_download(tmp_path, monkeypatch, model_contents):
    monkeypatch.setenv("NIRVIS_FACE_MODELS", str(tmp_path))
    for model, content in model_contents.items():
        (tmp_path / model.name).write_bytes(content)
    assert read_model_files() == model_contents
    (tmp_path / FACE_MESH.name).write_bytes(b"truncated")
    with pytest.raises(InputError, match=f"NIRVIS_FACE_MODELS=.* has no {FACE_MESH.name}"):
        read_model_files()
