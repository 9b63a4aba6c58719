import json

import cv2
import numpy as np
import pytest

from nirvis.dataset.image_records import ImageRecord
from nirvis.dataset.shards import write_shards
from nirvis.errors import InputError
from nirvis.geometry.alignment import ARCFACE_TEMPLATE
from recognition.data.crops import read_crop
from recognition.data.sources import read_identities


def write_and_read_crop(root, image, spec, shot_record):
    """Store `image` as a dataset, and return its crop after checking that a packed copy gives the same one."""
    (root / "identities/a/nir").mkdir(parents=True)
    cv2.imwrite(str(root / "identities/a/nir/000.png"), image)
    (root / "dataset.json").write_text(json.dumps({"format": 1, "spec": spec, "versions": {"revision": 2}}))
    shots = {"format": 1, "source": {"kind": "generated", "hash": "a", "origin_keys": []}, "shots": [shot_record]}
    (root / "identities/a/shots.json").write_text(json.dumps(shots))
    write_shards(root, root / "shards", 10)
    crop, packed_crop = (read_crop(read_identities(path)[0].images[0], 1, 112)[0] for path in (root, root / "shards"))
    np.testing.assert_array_equal(crop, packed_crop)
    return crop


def test_linear_mid_grey_becomes_srgb_118(tmp_path):
    image = np.full((20, 20), 0.18 * 65535, np.uint16)
    assert (write_and_read_crop(tmp_path, image, {"sensor": {"encoding": "linear16"}}, {}) == 118).all()


def test_portrait_landmarks_are_mapped_to_the_template(tmp_path):
    template = ARCFACE_TEMPLATE @ (1, 1j)
    landmarks = template * 2 * np.exp(0.3j) + 120 + 30j
    y, x = np.mgrid[:400, :400]
    positions = x + 1j * y
    image = sum(255 * np.exp(-(abs(positions - point) ** 2) / 40) for point in landmarks).astype(np.uint8)
    shot_record = {"landmarks": [[point.real, point.imag] for point in landmarks]}
    crop = write_and_read_crop(tmp_path, image, {"camera": {"framing": "portrait"}}, shot_record)
    crop_positions = positions[:112, :112]
    for point in template:
        centroid = np.average(crop_positions, weights=crop * (abs(crop_positions - point) < 10))
        assert abs(centroid - point) < 0.1


def test_narrow_crop_is_padded(tmp_path):
    record = ImageRecord(str(tmp_path / "a.png"), "vis", "a")
    cv2.imwrite(record.path, np.tile(np.arange(96, dtype=np.uint8), (112, 1)))
    assert read_crop(record, 1, 112)[0, 0, 8:104].tolist() == list(range(96))


def test_unaligned_camera_frame_is_rejected(tmp_path):
    record = ImageRecord(str(tmp_path / "a.png"), "vis", "a")
    cv2.imwrite(record.path, np.zeros((480, 640), np.uint8))
    with pytest.raises(InputError, match="nirvis align"):
        read_crop(record, 1, 112)


def test_heic_photo_is_listed_and_decoded(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    (tmp_path / "ann").mkdir()
    pillow_heif.from_bytes("RGB", (64, 64), bytes([200, 100, 50]) * 64**2).save(tmp_path / "ann/1.HEIC")
    ((record,),) = (identity.images for identity in read_identities(tmp_path))
    np.testing.assert_allclose(read_crop(record, 3).mean((1, 2)), [200, 100, 50], atol=3)
