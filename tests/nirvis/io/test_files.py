import subprocess
import sys

import pytest

from nirvis.errors import InputError, StorageError
from nirvis.io.files import (
    delete_temporary_files,
    open_atomic,
    read_versioned_json,
    validate_output_directory,
    write_atomic,
    write_versioned_json,
)


def test_directory_with_only_hidden_and_system_files_counts_as_empty(tmp_path):
    for name in (".gitkeep", ".DS_Store", "Thumbs.db", "lost+found"):
        (tmp_path / name).touch()
    assert not validate_output_directory(tmp_path, "dataset.json")


def test_directory_with_other_files_needs_the_manifest(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match=r"such as thesis\.tex"):
        validate_output_directory(tmp_path, "dataset.json")
    (tmp_path / "dataset.json").touch()
    assert validate_output_directory(tmp_path, "dataset.json")


def test_interrupted_atomic_write_keeps_the_old_content(tmp_path):
    path = tmp_path / "model.pt"
    write_atomic(path, b"old")
    with pytest.raises(KeyboardInterrupt), open_atomic(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_only_temporary_files_of_killed_writers_are_deleted(tmp_path):
    script = "import os, pathlib, sys; from nirvis.io.files import open_atomic\n"
    script += "with open_atomic(pathlib.Path(sys.argv[1])): os._exit(0)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.pt"], check=True)
    (tmp_path / ".notes.tmp").touch()
    assert len(list(tmp_path.iterdir())) == 2
    delete_temporary_files(tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / ".notes.tmp"]


def test_atomic_write_creates_no_directory(tmp_path):
    with pytest.raises(StorageError, match=r"a\.json cannot be written"):
        write_atomic(tmp_path / "deleted" / "a.json", b"{}")
    assert not list(tmp_path.iterdir())


def test_versioned_json_round_trips(tmp_path):
    write_versioned_json(tmp_path / "a.json", {"count": 3}, format_version=1)
    assert read_versioned_json(tmp_path / "a.json", max_format=2) == {"format": 1, "count": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not valid JSON"), ("[]", "no format number"), ("{}", "no format number"), ('{"format": 2}', "format 2")],
)
def test_invalid_versioned_json_is_rejected(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=rf"a\.json .*{message}"):
        read_versioned_json(tmp_path / "a.json", max_format=1)
