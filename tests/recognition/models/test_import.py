"""Third-party models: their input formats, their trainable form, and writing them back."""

import copy
import shutil
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torch.nn import functional

from nirvis.errors import InputError
from recognition import load_model
from recognition.export import export_model
from recognition.models import BACKBONES
from recognition.models.thresholds import measure_thresholds

IMAGES = torch.randint(0, 256, (3, 3, 16, 16), generator=torch.Generator().manual_seed(0)) / 255


class MobileNet(nn.Module):
    """MobileFaceNet's layers for a 16x12 input, with AdaFace's two outputs."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, 2, 1), nn.PReLU(8), nn.Conv2d(8, 8, 1), nn.Hardswish(), nn.ReLU6()),
            *(nn.Conv2d(8, 8, (8, 6), groups=8), nn.Flatten(), nn.Linear(8, 6), nn.BatchNorm1d(6)),
        )
        for tensor in self.layers[-1].state_dict().values():
            tensor += torch.rand(tensor.shape).to(tensor.dtype)

    def forward(self, x):
        x = self.layers(x)
        norm = x.norm(dim=1, keepdim=True)
        return norm, x / norm


class Transformer(nn.Module):
    """A ViT's layers for a 16x12 input."""

    def __init__(self):
        super().__init__()
        self.patches, self.norm, self.qkv = nn.Conv2d(3, 8, 4, 4), nn.LayerNorm(8), nn.Linear(8, 24)
        self.token, self.positions = nn.Parameter(torch.randn(1, 1, 8)), nn.Parameter(torch.randn(1, 13, 8))
        nn.init.normal_(self.norm.bias)
        self.head = nn.Linear(8, 6)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.positions
        query, key, value = self.qkv(self.norm(x)).reshape(x.shape[0], 13, 3, 2, 4).permute(2, 0, 3, 1, 4)
        x = x + functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return self.head(functional.gelu(x[:, 0]) * x[:, 1:].mean(1).sigmoid())


def create_network(network_class):
    torch.manual_seed(0)
    return network_class().eval()


def compute_expected(network, images=IMAGES):
    """Return the embeddings of the 12 central columns, in [-1, 1]."""
    output = network(2 * images[..., 2:14] - 1)
    return (output[1] if isinstance(output, tuple) else output).detach()


def export_network(network, path, dynamo=False, is_dynamic=False):
    options = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"data": {0: "batch"}}}
    example = (torch.rand(1 + is_dynamic, 3, 16, 12),)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network, example, path, input_names=["data"], dynamo=dynamo, verbose=False, **options if is_dynamic else {}
        )
    return path


def write_linear_model(path, nodes=(), shape=("n", 3, 16, 16), data_type=TensorProto.FLOAT, batch_size=-1, **constants):
    """Write a model that applies `nodes` from `data` to `x`, and returns the first four values of `x`, flattened."""
    size, dtype = np.prod(shape[1:]), np.float16 if data_type == TensorProto.FLOAT16 else np.float32
    constants = {name: np.array(value, dtype) for name, value in constants.items()}
    constants |= {"shape": np.array([batch_size, size]), "weight": np.eye(size, 4, dtype=dtype)}
    graph = helper.make_graph(
        [
            *(nodes or [helper.make_node("Identity", ["data"], ["x"])]),
            helper.make_node("Reshape", ["x", "shape"], ["flat"]),
            helper.make_node("MatMul", ["flat", "weight"], ["out"]),
        ],
        "face",
        [helper.make_tensor_value_info("data", data_type, shape)],
        [helper.make_tensor_value_info("out", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["n", 4])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def assert_embeddings_equal(model, expected, tolerance=1e-4):
    torch.testing.assert_close(model.backbone.compute_embeddings(IMAGES).detach(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("network_class", "dynamo", "is_dynamic"),
    [(MobileNet, False, False), (Transformer, False, False), (Transformer, False, True), (Transformer, True, False)],
)
def test_fine_tuned_model_replaces_the_original_file(network_class, dynamo, is_dynamic, tmp_path):
    network = create_network(network_class)
    path = export_network(network, tmp_path / "a.onnx", dynamo, is_dynamic)
    assert_embeddings_equal(load_model(path), compute_expected(network))
    model = copy.deepcopy(load_model(path, trainable=True))
    assert_embeddings_equal(model, compute_expected(network))

    # Every weight is trainable if one step has the same effect in both forms.
    output = network(2 * IMAGES[..., 2:14] - 1)
    for module, embeddings in (
        (network, output[1] if network_class is MobileNet else output),
        (model.backbone, model.backbone(IMAGES)),
    ):
        embeddings[:, 0].sum().backward()
        torch.optim.SGD(module.parameters(), lr=0.05).step()
    model.thresholds = {"nir-vis": measure_thresholds(np.arange(100) / 100, "test")}
    model.save(tmp_path / "tuned.pt")
    load_model(tmp_path / "tuned.pt").save(tmp_path / "tuned.onnx")
    tuned_model = load_model(tmp_path / "tuned.onnx")
    assert_embeddings_equal(tuned_model, compute_expected(network))
    assert tuned_model.thresholds["nir-vis"].get_cosine(0.1) == 0.89
    original, tuned = onnx.load(path), onnx.load(tmp_path / "tuned.onnx")
    assert (tuned.graph.input, tuned.graph.output) == (original.graph.input, original.graph.output)
    assert (tuned.opset_import, tuned.metadata_props[:-1]) == (original.opset_import, original.metadata_props[:])


@pytest.mark.parametrize("batch_size", [-1, 1, 2])
@pytest.mark.parametrize("trainable", [False, True])
def test_nhwc_bgr_model_receives_the_stated_normalization_at_any_batch_size(batch_size, trainable, tmp_path):
    path = write_linear_model(tmp_path / "a.onnx", shape=("n", 16, 16, 3), batch_size=batch_size)
    model = load_model(path, trainable=trainable, channel_order="BGR", mean="104,117,123", std=2)
    pixels = 255 * IMAGES[:, :, 0]
    expected = (
        torch.stack([pixels[:, 2, 0] - 104, pixels[:, 1, 0] - 117, pixels[:, 0, 0] - 123, pixels[:, 2, 1] - 104], 1) / 2
    )
    assert_embeddings_equal(model, expected)
    model.save(tmp_path / "saved.onnx")
    assert_embeddings_equal(load_model(tmp_path / "saved.onnx"), expected)


@pytest.mark.parametrize(("mean", "std"), [(127.5, 127.5), (0.5, 0.5), (0, 1)])
def test_normalization_inside_the_graph_determines_the_pixel_range(mean, std, tmp_path):
    nodes = [helper.make_node("Sub", ["data", "mean"], ["a"]), helper.make_node("Div", ["a", "std"], ["x"])]
    assert_embeddings_equal(
        load_model(write_linear_model(tmp_path / "a.onnx", nodes, mean=mean, std=std)), 2 * IMAGES[:, 0, 0, :4] - 1
    )


@pytest.mark.parametrize("trainable", [False, True])
def test_uint8_float16_and_grey_inputs(trainable, tmp_path):
    cast = [helper.make_node("Cast", ["data"], ["x"], to=TensorProto.FLOAT)]
    luma = torch.tensor([0.299, 0.587, 0.114]) @ IMAGES[:, :, 0, :4]
    for options, expected in (
        ({"nodes": cast, "data_type": TensorProto.UINT8}, 255 * IMAGES[:, 0, 0, :4]),
        ({"data_type": TensorProto.FLOAT16}, 2 * IMAGES[:, 0, 0, :4] - 1),
        ({"shape": ("n", 1, 16, 16)}, luma),
    ):
        load_model(write_linear_model(tmp_path / "a.onnx", **options), trainable=trainable).save(tmp_path / "b.onnx")
        assert_embeddings_equal(load_model(tmp_path / "b.onnx", trainable=trainable), expected, tolerance=1e-3)


def test_export_gives_any_model_the_standard_interface(run_cli, tmp_path):
    network = create_network(MobileNet)
    for path, options, expected in (
        (
            export_network(network, tmp_path / "a.onnx"),
            ["--channel-order", "bgr"],
            compute_expected(network, IMAGES.flip(1)),
        ),
        (
            write_linear_model(tmp_path / "b.onnx", batch_size=1),
            ["--mean", 0.5, "--std", 0.25],
            4 * IMAGES[:, 0, 0, :4] - 2,
        ),
    ):
        assert "(batch, 3, 16, 16) in [0, 1]" in run_cli(export_model, path, tmp_path / "out.onnx", *options).stdout
        model = load_model(tmp_path / "out.onnx")
        assert model.describe_input() == "16x16 RGB in NCHW layout, as (pixel - 0) / 255"
        assert_embeddings_equal(model, expected)


def test_module_is_copied_and_its_batch_statistics_are_frozen():
    network = create_network(MobileNet)
    expected = compute_expected(network)
    model = load_model(network.train(), input_size=(16, 12), trainable=True)
    model.backbone.train()
    assert network.training
    assert_embeddings_equal(model, expected)


def test_module_that_ends_in_a_convolution_gets_its_own_width():
    network = nn.Sequential(nn.AvgPool2d(16), nn.Conv2d(3, 5, (7, 6)), nn.Flatten())
    assert load_model(network).describe_input().startswith("112x96 RGB")


def test_export_archive_with_a_fixed_batch_size_is_trainable(tmp_path):
    network = nn.Sequential(create_network(MobileNet))  # its argument has the name of a builtin, `input`
    torch.export.save(torch.export.export(network, (torch.rand(2, 3, 16, 12),)), tmp_path / "a.pt2")
    model = load_model(tmp_path / "a.pt2")
    assert_embeddings_equal(model, compute_expected(network))
    trainable_model = load_model(model, trainable=True)
    assert trainable_model.backbone(IMAGES).requires_grad
    assert_embeddings_equal(trainable_model, compute_expected(network))


def test_program_in_training_mode_is_rejected():
    network = nn.Sequential(nn.Flatten(), nn.Dropout())
    with pytest.raises(InputError, match=r"Call eval\(\)"):
        load_model(torch.export.export(network, (torch.rand(1, 3, 8, 8),)))


def test_graph_in_a_model_file_of_format_2_keeps_its_embeddings(tmp_path):
    nodes = [("Reshape", ["data", "shape"], ["flat"], {}), ("MatMul", ["flat", "weight"], ["out"], {})]
    record = {
        "format": 2,
        "architecture": "onnx",
        "size": 16,
        "state_dict": {"constants.0": torch.tensor([1, -1]), "constants.1": torch.eye(768, 4)},
        "trained_on": torch.tensor([5]),
        "graph": {"nodes": nodes, "input": "data", "output": "out", "pixel_range": (-1, 1), "shape": (3, 16, 4)},
        "constants": ["shape", "weight"],
    }
    torch.save(record, tmp_path / "old.pt")
    for name in ("new.pt", "new.onnx"):
        load_model(tmp_path / "old.pt").save(tmp_path / name)
        assert_embeddings_equal(load_model(tmp_path / name), 2 * IMAGES[:, 0, 0, :4] - 1)
        assert load_model(tmp_path / name).describe_input().endswith("(pixel - 127.5) / 127.5")


@pytest.mark.parametrize("kind", ["onnx", "module", "lightcnn9"])
def test_projection_is_folded_into_a_final_linear_layer(kind, tmp_path):
    network = create_network(MobileNet)
    if kind == "lightcnn9":
        backbone = BACKBONES[kind](16)
        expected = backbone.compute_embeddings(IMAGES)
        assert not backbone.project_embeddings(torch.randn(256, 256))
        assert backbone.compute_embeddings(IMAGES).equal(expected)
        return
    source = export_network(network, tmp_path / "a.onnx") if kind == "onnx" else network
    model, matrix = load_model(source, input_size="16x12", trainable=True), torch.randn(6, 6)
    assert model.backbone.project_embeddings(matrix)
    if kind == "onnx":
        model.save(tmp_path / "b.onnx")
        model = load_model(tmp_path / "b.onnx")
    assert_embeddings_equal(model, functional.normalize(compute_expected(network) @ matrix))


@pytest.mark.parametrize(
    ("model_options", "load_options", "message"),
    [
        ({"shape": ("n", 5, 16, 16)}, {}, r"takes the shape \(\?, 5, 16, 16\)"),
        ({}, {"input_size": 20}, "takes images of 16x16"),
        ({}, {"embedding_output": "fc"}, "one of: out"),
        ({}, {"channel_order": "gbr"}, "'rgb' or 'bgr'"),
        ({}, {"mean": "1,2"}, "one number, or three"),
        ({}, {"std": 0}, "positive"),
        ({}, {"mean": 127.5, "std": 1 / 128}, "is a divisor"),
        ({"shape": ("n", 1, 16, 16)}, {"mean": (1, 2, 3)}, "one grey channel"),
        ({"nodes": [helper.make_node("Softsign", ["data"], ["x"])]}, {"trainable": True}, "uses Softsign"),
    ],
)
def test_unsupported_model_or_option_gets_one_line(model_options, load_options, message, tmp_path):
    with pytest.raises(InputError, match=message) as error:
        load_model(write_linear_model(tmp_path / "a.onnx", **model_options), **load_options)
    assert "\n" not in str(error.value)


def test_missing_external_data_is_named(tmp_path):
    proto = onnx.load(write_linear_model(tmp_path / "a.onnx"))
    onnx.save(proto, tmp_path / "a.onnx", save_as_external_data=True, location="weights.data")
    (tmp_path / "weights.data").unlink()
    with pytest.raises(InputError, match=r"weights\.data"):
        load_model(tmp_path / "a.onnx")


def test_hub_model_is_downloaded_with_its_external_data(tmp_path, monkeypatch):
    huggingface_hub = pytest.importorskip("huggingface_hub")
    (tmp_path / "hub/onnx").mkdir(parents=True)
    proto = onnx.load(write_linear_model(tmp_path / "a.onnx"))
    onnx.save(proto, tmp_path / "hub/onnx/a.onnx", save_as_external_data=True, location="weights.data")

    def copy_file(repository, file_name, revision, local_dir):
        assert (repository, revision) == ("ann/faces", "v2")
        (local_dir / file_name).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(tmp_path / "hub" / file_name, local_dir / file_name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", copy_file)
    assert_embeddings_equal(load_model("hf://ann/faces@v2/onnx/a.onnx"), 2 * IMAGES[:, 0, 0, :4] - 1)
    for url, message in (
        ("hf://ann/faces", "does not name a file"),
        ("hf://ann/faces@v2/b.onnx", "cannot be downloaded"),
    ):
        with pytest.raises(InputError, match=message):
            load_model(url)
