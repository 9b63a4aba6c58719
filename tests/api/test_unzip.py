import contextlib
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api import unzip
from nirvis.errors import InputError
from tests.support.service_files import make_zip

ENTRY_NAMES = st.lists(st.sampled_from(["..", ".", "a", "é", "C:", "/", "\\"]), min_size=1, max_size=6).map("".join)
BYTE_EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=3)


@settings(max_examples=150)
@given(name=ENTRY_NAMES, edits=BYTE_EDITS)
def test_any_zip_is_rejected_or_extracted_inside_the_output_directory(name, edits):
    content = bytearray(make_zip({name: "mesh" * 9}))
    for offset, value in edits:
        content[offset % len(content)] = value
    with tempfile.TemporaryDirectory() as directory:
        zip_path, output_directory = Path(directory, "zip"), Path(directory, *"123456")
        zip_path.write_bytes(content)
        with contextlib.suppress(InputError):
            unzip.extract_zip(zip_path, output_directory, max_bytes=1000)
        extracted_paths = [path for path in Path(directory).rglob("*") if path.is_file() and path != zip_path]
        assert all(output_directory in path.parents for path in extracted_paths)


def test_unflagged_names_from_unix_are_decoded_as_utf8(tmp_path):
    (tmp_path / "zip").write_bytes(make_zip({"Jos##/head.obj": "v"}).replace(b"##", "é".encode()))
    unzip.extract_zip(tmp_path / "zip", tmp_path / "output", max_bytes=1000)
    assert (tmp_path / "output/José/head.obj").read_text() == "v"


def test_unflagged_names_from_windows_are_decoded_with_the_dos_code_page(tmp_path):
    content = re.sub(rb"(PK\x01\x02.)\x03", lambda match: match[1] + b"\0", make_zip({"Jos##/head.obj": "v"}))
    (tmp_path / "zip").write_bytes(content.replace(b"##", "ée".encode("cp850")))
    unzip.extract_zip(tmp_path / "zip", tmp_path / "output", max_bytes=1000)
    assert (tmp_path / "output/Josée/head.obj").read_text() == "v"


def test_too_many_entries_are_rejected_before_any_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(unzip, "MAX_ENTRY_COUNT", 3)
    (tmp_path / "zip").write_bytes(make_zip(dict.fromkeys("abcd", "")))
    with pytest.raises(unzip.LimitExceededError, match="3 entries"):
        unzip.extract_zip(tmp_path / "zip", tmp_path / "output", max_bytes=1000)
    assert not (tmp_path / "output").exists()
