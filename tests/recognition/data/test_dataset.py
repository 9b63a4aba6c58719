import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from nirvis.errors import InputError
from recognition import FaceDataset
from tests.support.pattern_datasets import write_pattern_dataset


def test_data_loader_yields_every_image_with_its_label_and_spectrum(dataset):
    face_dataset = FaceDataset(str(dataset), size=16)
    ((images, labels, is_nir),) = DataLoader(face_dataset, batch_size=100)
    assert (images.shape, images.dtype) == ((36, 3, 16, 16), torch.float32)
    assert labels.tolist() == face_dataset.targets == np.repeat(range(6), 6).tolist()
    assert is_nir.tolist() == ([False] * 3 + [True] * 3) * 6
    assert face_dataset.classes == [f"{index:06}" for index in range(6)]


def test_images_are_rgb_between_zero_and_one(tmp_path):
    (tmp_path / "ann").mkdir()
    Image.new("RGB", (112, 112), (255, 51, 0)).save(tmp_path / "ann/1.png")
    assert FaceDataset(tmp_path)[0].image.mean((1, 2)).tolist() == pytest.approx([1, 0.2, 0])


def test_spectrum_channels_and_transform_are_applied(dataset):
    face_dataset = FaceDataset(dataset, size=32, channels=1, spectrum="nir", transform=lambda image: 255 * image)
    assert len(face_dataset) == 18
    expected = np.asarray(Image.open(dataset / "identities/000001/nir/002.png"))
    np.testing.assert_allclose(face_dataset[5].image[0], expected, atol=1e-4)


def test_photos_without_a_detected_face_are_omitted(tmp_path):
    root = write_pattern_dataset(tmp_path / "photos", is_rendered=False, spectra=["vis"])
    (root / "no_face.json").write_text('{"format": 1, "files": ["identities/000001/vis/007.png"]}')
    assert len(FaceDataset(root)) == 18


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 0}, "size must be"),
        ({"channels": 2}, "channels must be"),
        ({"spectrum": "NIR"}, "spectrum must be"),
        ({"spectrum": "nir"}, "no face images"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        FaceDataset(write_pattern_dataset(tmp_path / "data", spectra=["vis"]), **arguments)
