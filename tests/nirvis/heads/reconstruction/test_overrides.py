from pathlib import PurePosixPath

import pytest

from nirvis.errors import InputError
from nirvis.heads.procedural.pigments import HAIR_COLORS, classify_skin_tone
from nirvis.heads.reconstruction.overrides import SKIN_COLORS, PersonOverrides, read_person_overrides
from nirvis.heads.reconstruction.source import PhotoSource
from nirvis.io.paths import PathSandbox


def read_text(tmp_path, text):
    (tmp_path / "head.toml").write_text(text)
    return read_person_overrides(tmp_path / "head.toml", PathSandbox(None))


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).touch()


def test_values_are_parsed(tmp_path):
    overrides = read_text(tmp_path, 'Hair_Colour = "Dark-Blonde"\nskin_colour = "#BC8959"\nbalding=1\nglasses=false')
    assert (overrides.hair_colour, overrides.balding, overrides.glasses) == (HAIR_COLORS["dark blond"], 1, False)
    assert overrides.skin_colour == pytest.approx((0.5, 0.25, 0.1), abs=0.005)


@pytest.mark.parametrize("line", ['hair_colour = "#12"', "balding = 2", "curl = nan", "hair_style = 3", "glasses = 1"])
def test_invalid_value_is_rejected_with_its_file_and_key(tmp_path, line):
    with pytest.raises(InputError, match=rf"head\.toml: {line.split()[0]} must be"):
        read_text(tmp_path, line)


def test_each_named_skin_color_is_in_its_own_class():
    assert [classify_skin_tone(rgb) for rgb in SKIN_COLORS.values()] == list(SKIN_COLORS)


def test_stated_photo_must_exist():
    files = [PurePosixPath("ann/1.jpg"), PurePosixPath("ann/2.jpg")]
    assert PersonOverrides(photo="2.JPG").find_photo(files) == files[1]
    with pytest.raises(InputError, match="photo must name"):
        PersonOverrides(photo="3.jpg").find_photo(files)


@pytest.mark.parametrize(
    ("ann_photo", "bob_photo", "override_file"),
    [
        ("ann/1.jpg", "bob/1.jpg", "ann/head.toml"),
        ("ann/1.jpg", "bob/1.jpg", "ann.head.toml"),
        ("ann.jpg", "bob.jpg", "ann.head.toml"),
    ],
)
def test_file_applies_to_one_person(tmp_path, ann_photo, bob_photo, override_file):
    create_files(tmp_path, ann_photo, bob_photo)
    fingerprint = PhotoSource(tmp_path).compute_fingerprint("ann")
    (tmp_path / override_file).write_text("hair_color = 1")
    source = PhotoSource(tmp_path)
    assert source.compute_fingerprint("ann") != fingerprint
    assert source.compute_fingerprint("bob") == fingerprint
    assert not source.list_warnings()
    with pytest.raises(InputError, match="hair_colour"):
        source.load_head("ann")


def test_file_of_no_single_person_is_reported(tmp_path):
    create_files(tmp_path, "ann.jpg", "bob.jpg", "head.toml", "eve.head.toml")
    assert list(PhotoSource(tmp_path).list_skipped_files().values()) == [["eve.head.toml", "head.toml"]]
