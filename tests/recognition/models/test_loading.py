import argparse

import numpy as np
import pytest
import torch
from torch.nn import functional

from nirvis.errors import InputError
from recognition import load_model
from recognition.models import BACKBONES
from recognition.models.lightcnn import MaxFeatureMap


def make_published_lightcnn29_weights():
    """Return random weights with the names and shapes of the authors' checkpoints."""
    shapes = {"conv1": (96, 1, 5, 5), "fc": (512, 6272)}
    for stage, (width, out_width) in enumerate([(48, 96), (96, 192), (192, 128), (128, 128)], 1):
        shapes |= {f"block{stage}.{i}.conv{j}": (2 * width, width, 3, 3) for i in range(stage) for j in (1, 2)}
        shapes[f"group{stage}.conv_a"] = (2 * width, width, 1, 1)
        shapes[f"group{stage}.conv"] = (2 * out_width, width, 3, 3)
    state_dict = {}
    for name, shape in shapes.items():
        state_dict[f"{name}.filter.weight"] = torch.randn(shape) / np.prod(shape[1:]) ** 0.5
        state_dict[f"{name}.filter.bias"] = torch.randn(shape[0])
    return state_dict


@pytest.mark.parametrize("classifier_key", ["weight", "fc2.weight"])
def test_authors_checkpoint_layout_loads_and_computes_lightcnn29(classifier_key, tmp_path):
    weights = make_published_lightcnn29_weights() | {classifier_key: torch.zeros(9, 256)}
    state_dict = {f"module.{name}": value for name, value in weights.items()}
    torch.save({"epoch": 3, "state_dict": state_dict}, tmp_path / "a.pth.tar")

    def apply_layer(name, x):
        weight, bias = weights[f"{name}.filter.weight"], weights[f"{name}.filter.bias"]
        y = functional.conv2d(x, weight, bias, padding="same") if x.ndim == 4 else x @ weight.T + bias
        return y.unflatten(1, (2, -1)).amax(1)

    image = torch.rand(1, 1, 112, 112)
    x = functional.max_pool2d(apply_layer("conv1", image), 2)
    for stage in range(1, 5):
        for block in range(stage):
            x = x + apply_layer(f"block{stage}.{block}.conv2", apply_layer(f"block{stage}.{block}.conv1", x))
        x = apply_layer(f"group{stage}.conv", apply_layer(f"group{stage}.conv_a", x))
        x = x if stage == 3 else functional.max_pool2d(x, 2)
    torch.testing.assert_close(load_model(tmp_path / "a.pth.tar").backbone(image), apply_layer("fc", x.flatten(1)))


def test_max_feature_map_passes_gradcheck():
    layer = MaxFeatureMap(torch.nn.Conv2d(2, 4, 3)).double().train()
    assert torch.autograd.gradcheck(layer, torch.rand(2, 2, 4, 4, dtype=torch.double, requires_grad=True))


def test_iresnets_have_insightface_layout(tmp_path):
    with torch.device("meta"):
        network = BACKBONES["iresnet50"](112)
    assert sum(parameter.numel() for parameter in network.parameters()) == 43_590_848
    expected_keys = {"layer3.13.prelu.weight", "layer1.0.downsample.1.running_var", "features.bias"}
    assert expected_keys <= network.state_dict().keys()
    torch.save(BACKBONES["iresnet18"](16).state_dict(), tmp_path / "backbone.pth")
    assert load_model(tmp_path / "backbone.pth").architecture == "iresnet18"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"state_dict": argparse.Namespace()}, "other than tensors"),
        ({"fc.weight": torch.zeros(2, 2)}, "does not contain the weights"),
        (torch.zeros(2), "does not contain the weights"),
        ({"format": 4, "architecture": "small"}, "format 4"),
    ],
)
def test_unsupported_files_are_rejected(content, message, tmp_path):
    torch.save(content, tmp_path / "a.pt")
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "a.pt")
