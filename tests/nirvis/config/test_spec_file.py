import pytest

from nirvis.config.spec import Spec
from nirvis.config.spec_file import read_spec, write_spec
from nirvis.errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_json_and_toml_files_from_windows_give_the_same_spec(tmp_path, encoding):
    (tmp_path / "a.json").write_text('{"heads": "scans",\r\n"flood": {"cone_deg": 40}}\r\n', encoding)
    (tmp_path / "a.TOML").write_text('heads = "scans"\r\n\r\n[flood]\r\ncone_deg = 40\r\n', encoding)
    expected = Spec(heads=tmp_path / "scans", flood={"cone_deg": 40})
    assert read_spec(tmp_path / "a.json") == read_spec(tmp_path / "a.TOML") == expected


def test_empty_toml_file_is_rejected(tmp_path):
    (tmp_path / "spec.toml").touch()
    with pytest.raises(InputError, match="empty"):
        read_spec(tmp_path / "spec.toml")


def test_spec_round_trips_through_a_file(tmp_path):
    write_spec(tmp_path / "spec.json", Spec(seed=7))
    assert read_spec(tmp_path / "spec.json") == Spec(seed=7)


@pytest.mark.parametrize("text", ["", "[1]", '{"pairs": 3,}', '{"pairs": 3, "pairs": 4}', "[" * 100_000], ids=len)
def test_error_names_the_invalid_file(tmp_path, text):
    (tmp_path / "spec.json").write_text(text)
    with pytest.raises(InputError, match=r"spec\.json"):
        read_spec(tmp_path / "spec.json")
