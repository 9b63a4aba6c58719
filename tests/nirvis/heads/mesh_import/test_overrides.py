import pytest

from nirvis.errors import InputError
from nirvis.heads.mesh_import.overrides import read_overrides
from nirvis.io.paths import PathSandbox


def test_bom_crlf_letter_case_and_windows_paths_are_accepted(tmp_path):
    text = '\ufeffUp = "-Y"\r\nunit = "MM"\r\ncolour_space = "sRGB"\r\n[maps]\r\nDiffuse = "new\\tan.png"\r\n'
    (tmp_path / "head.toml").write_bytes(text.encode())
    overrides = read_overrides(tmp_path / "head.toml", PathSandbox())
    assert overrides.up.tolist() == [0, -1, 0]
    assert (overrides.unit, overrides.colour_space, overrides.maps) == (0.001, "srgb", {"diffuse": "new/tan.png"})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("landmark = 1", "did you mean landmarks"),
        ('color_space = "linear"', "did you mean colour_space"),
        ('colour_space = "ACEScg"', "srgb or linear"),
        ("landmarks = [[1, 2, 3]]", "five"),
        ('up = "y"\nfront = "-y"', "same axis"),
        ('up = "y"\nUp = "z"', "up twice"),
        ("unit = true", "a length in metres"),
        ('[maps]\ncolor = "a.png"', "diffuse"),
        ("up = y", "TOML"),
    ],
)
def test_invalid_overrides_name_the_file_and_the_cause(tmp_path, text, expected_message):
    (tmp_path / "head.toml").write_text(text)
    with pytest.raises(InputError, match=rf"head\.toml.*{expected_message}"):
        read_overrides(tmp_path / "head.toml", PathSandbox())
