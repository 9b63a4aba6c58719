import hashlib

import cv2
import numpy as np
import pytest

from nirvis.config.spec import Spec
from nirvis.errors import InputError
from nirvis.heads.reconstruction.source import MAX_PHOTOS_PER_IDENTITY, PhotoSource
from nirvis.heads.sources import open_source


def write_numbered_files(directory, count):
    """Write files named 1.jpg, 2.jpg and so on, each of which contains its number."""
    directory.mkdir(parents=True)
    for number in range(1, count + 1):
        (directory / f"{number}.jpg").write_text(str(number))


def test_best_photo_is_selected_and_corrupt_photo_is_reported(tmp_path, hopper):
    (tmp_path / "ann").mkdir()
    hopper.reduce(3).save(tmp_path / "ann/1.png")
    hopper.save(tmp_path / "ann/2.png")
    (tmp_path / "ann/3.png").touch()
    head = PhotoSource(tmp_path).load_head("ann", 1.2)
    assert head.notes[:2] == ("Built from 2.png, the best of 3 photos.", "The shape was also fitted to 1.png.")
    (warning,) = head.warnings
    assert "ann/3.png is corrupt" in warning
    assert str(tmp_path) not in warning


def test_photos_over_limit_are_reported_as_skipped(tmp_path):
    write_numbered_files(tmp_path / "ann", MAX_PHOTOS_PER_IDENTITY + 1)
    write_numbered_files(tmp_path / "bob", MAX_PHOTOS_PER_IDENTITY)
    assert PhotoSource(tmp_path).list_warnings() == [
        "Skipped 1 file (only the first 40 photos of an identity are considered): ann/41.jpg."
    ]


def test_nir_photos_are_reported_as_skipped(tmp_path):
    for spectrum in ("vis", "nir"):
        write_numbered_files(tmp_path / "ann" / spectrum, 1)
    assert PhotoSource(tmp_path).list_warnings() == [
        "Skipped 1 file (heads are reconstructed from VIS photos only): ann/nir/1.jpg."
    ]


def test_origin_keys_include_photos_over_limit(tmp_path):
    write_numbered_files(tmp_path / "ann", MAX_PHOTOS_PER_IDENTITY + 1)
    keys = PhotoSource(tmp_path).get_origin_keys("ann")
    assert len(keys) == 41
    assert f"photo:{hashlib.sha256(b'41').hexdigest()}" in keys


def test_stated_bit_depth_decodes_the_photos_and_changes_the_fingerprint(tmp_path):
    path = tmp_path / "ann.png"
    cv2.imwrite(path, np.full((64, 64, 3), 4000, np.uint16))
    inferred_source, stated_source = (open_source(Spec(photos=path, bit_depth=depth)) for depth in (0, 10))
    fingerprint_without_depth = hashlib.sha256(hashlib.sha256(path.read_bytes()).digest()).hexdigest()
    assert inferred_source.compute_fingerprint("ann") == fingerprint_without_depth
    assert stated_source.compute_fingerprint("ann") != fingerprint_without_depth
    with pytest.raises(InputError, match="exceeds the bit depth of 10"):
        stated_source.load_head("ann")
