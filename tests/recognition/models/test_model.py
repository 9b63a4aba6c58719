import numpy as np
import pytest
import torch
from PIL import Image

from nirvis.errors import InputError
from recognition import Model, load_model
from recognition.data.sources import read_identities
from recognition.embedding import Embedder
from recognition.models import BACKBONES


@pytest.fixture
def model(model_path):
    return load_model(str(model_path))


@pytest.mark.parametrize("architecture", ["small", "iresnet18"])  # grey input and RGB input
def test_arrays_embed_like_the_same_images_in_files(architecture, tmp_path):
    rng, model = np.random.default_rng(0), Model(architecture, BACKBONES[architecture](16))
    batches = {
        "vis": rng.integers(0, 256, (17, 28, 24, 3), np.uint8),
        "nir": rng.integers(0, 256, (2, 32, 32), np.uint8),
    }
    for spectrum, images in batches.items():
        (tmp_path / "data/ann" / spectrum).mkdir(parents=True)
        for index, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / f"data/ann/{spectrum}/{index}.png")
        embeddings = model.embed_images(images)
        records = read_identities(tmp_path / "data")[0].get_images(spectrum)
        expected = Embedder(model.backbone, torch.device("cpu")).embed_records(records)
        assert (embeddings.shape, embeddings.dtype) == ((len(images), model.backbone.embedding_size), np.float32)
        np.testing.assert_allclose(embeddings, expected, atol=1e-6)


def test_image_and_its_mirror_have_the_same_unit_embedding(model):
    image = np.random.default_rng(0).integers(0, 256, (1, 16, 16), np.uint8)
    (original,), (mirrored,) = model.embed_images(image), model.embed_images(image[..., ::-1])
    assert np.linalg.norm(original) == pytest.approx(1)
    assert original @ mirrored == pytest.approx(1, abs=1e-5)


def test_image_and_its_mirror_have_equal_weights_whatever_their_norms(model, monkeypatch):
    monkeypatch.setattr(model.backbone, "forward", lambda _: torch.tensor([[3.0, 0], [0, 40.0]]))
    assert model.embed_images(np.zeros((1, 16, 16), np.uint8))[0] == pytest.approx([0.5**0.5] * 2)


def test_grey_batch_may_be_a_list_a_tensor_or_have_a_channel_axis(model):
    images = np.random.default_rng(0).integers(0, 256, (2, 16, 16), np.uint8)
    for variant in (list(images), torch.from_numpy(images), images[..., None]):
        np.testing.assert_array_equal(model.embed_images(variant), model.embed_images(images))


def test_empty_batch_has_no_embeddings(model):
    assert model.embed_images(np.zeros((0, 112, 112, 3), np.uint8)).shape == (0, 256)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((2, 16, 16, 3)), "must be uint8, got float64"),
        (np.zeros((16, 16, 3), np.uint8), r"pass image\[None\]"),
        (np.zeros((16, 16), np.uint8), r"pass image\[None\]"),
        (np.zeros((2, 3, 16, 16), np.uint8), r"got \(2, 3, 16, 16\)"),
        (np.zeros((1, 48, 64, 3), np.uint8), "nirvis align"),
        ([np.zeros((16, 16), np.uint8), np.zeros((20, 20), np.uint8)], "same shape"),
    ],
)
def test_invalid_images_are_rejected(images, message, model):
    with pytest.raises(InputError, match=message):
        model.embed_images(images)


def test_nan_embeddings_are_an_error(model):
    next(model.backbone.parameters()).data.fill_(torch.nan)
    with pytest.raises(InputError, match="NaN"):
        model.embed_images(np.zeros((1, 16, 16), np.uint8))
