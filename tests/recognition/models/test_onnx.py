import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

from nirvis.errors import InputError
from recognition import Model, load_model
from recognition.evaluate import evaluate_model
from recognition.export import export_model
from recognition.models import BACKBONES
from recognition.train import train_model


@pytest.fixture
def without_onnx_runtime(monkeypatch):
    """Make ONNX Runtime unimportable, as it is on Python 3.15."""
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


def write_graph(path, nodes, constants, batch_size="None"):
    """Write an opset 11 model from `data`, (batch_size, 3, 16, 16), to `out`, with insightface's declared shapes."""
    graph = helper.make_graph(
        nodes,
        "face",
        [helper.make_tensor_value_info("data", TensorProto.FLOAT, [batch_size, 3, 16, 16])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, [1, 3])],
        [numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7), path)
    return path


def write_channel_mean_model(path, batch_size="None", normalizes_input=False):
    """Write a model that returns the mean of each channel, optionally after insightface's normalization."""
    nodes = [helper.make_node("Sub", ["data", "mean"], ["a"]), helper.make_node("Mul", ["a", "scale"], ["b"])]
    nodes = nodes if normalizes_input else []
    nodes += [
        helper.make_node("GlobalAveragePool", ["b" if normalizes_input else "data"], ["c"]),
        helper.make_node("Flatten", ["c"], ["d"]),
        helper.make_node("Gemm", ["d", "weight"], ["out"], transB=1),
    ]
    return write_graph(path, nodes, {"mean": 127.5, "scale": 1 / 127.5, "weight": np.eye(3)}, batch_size)


@pytest.mark.parametrize("architecture", ["contrast", "shallow-fused", "small", "lightcnn9", "iresnet18"])
def test_exported_model_matches_pytorch_at_any_batch_size(architecture, run_cli, tmp_path):
    torch.manual_seed(0)
    network = BACKBONES[architecture.removesuffix("-fused")](16)
    if architecture == "shallow-fused":
        network.add_readout(192 * 2 * 2)
    network(torch.rand(8, network.channel_count, 16, 16))  # gives the batch statistics non-default values
    Model(architecture, network.eval(), np.array([1, 2**64 - 1], np.uint64)).save(tmp_path / "a.pt")
    assert run_cli(export_model, tmp_path / "a.pt", tmp_path / "a.onnx").exit_code == 0
    assert [value.name for value in onnx.load(tmp_path / "a.onnx").graph.input] == ["images"]
    for trainable in (False, True):
        model = load_model(tmp_path / "a.onnx", trainable=trainable)
        assert model.training_hashes.tolist() == [1, 2**64 - 1]
        for batch_size in (1, 5):
            images = torch.rand(batch_size, network.channel_count, 16, 16)
            assert functional.cosine_similarity(model.backbone(images), network(images)).min() > 0.9999


def test_export_replaces_only_an_earlier_export(run_cli, tmp_path):
    model_path = write_channel_mean_model(tmp_path / "model.onnx")
    (tmp_path / "notes.onnx").write_text("not a model")
    for path in (write_channel_mean_model(tmp_path / "other.onnx"), tmp_path / "notes.onnx"):
        content = path.read_bytes()
        assert "was not exported by nirvis" in run_cli(export_model, model_path, path).stderr
        assert path.read_bytes() == content
    assert [run_cli(export_model, model_path, tmp_path / "a.onnx").exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(("batch_size", "normalizes_input"), [("None", False), (1, False), (2, True)])
def test_insightface_model_receives_rgb_between_minus_one_and_one(batch_size, normalizes_input, tmp_path):
    path = write_channel_mean_model(tmp_path / "a.onnx", batch_size, normalizes_input)
    images = torch.tensor([1, 0.5, 0]).view(1, 3, 1, 1).expand(3, 3, 16, 16)
    for trainable in (False, True):
        network = load_model(path, trainable=trainable).backbone
        torch.testing.assert_close(network(images), torch.tensor([[1.0, 0, -1]] * 3))


def test_onnx_model_can_be_evaluated_and_fine_tuned(dataset, run_cli, tmp_path):
    init_path, run_directory = write_channel_mean_model(tmp_path / "a.onnx", normalizes_input=True), tmp_path / "run"
    summary = run_cli(evaluate_model, init_path, "--data", dataset, "--json", "--no-report").parse_json()
    assert summary["folds"][0]["probes"] == 12
    result = run_cli(train_model, "--data", dataset, "--out", run_directory, "--init", init_path, "--epochs", 1)
    assert result.exit_code == 0
    initial, trained = (load_model(path, trainable=True).backbone for path in (init_path, run_directory / "model.pt"))
    changed_names = [
        name for name, value in trained.get_constants().items() if not value.equal(initial.get_constants()[name])
    ]
    assert changed_names == ["weight"]


@pytest.mark.usefixtures("without_onnx_runtime")
def test_opset_11_batch_normalization_uses_stored_statistics_without_onnx_runtime(tmp_path):
    nodes = [
        helper.make_node("BatchNormalization", ["data", "scale", "shift", "mean", "variance"], ["a"], momentum=0.9),
        helper.make_node("GlobalAveragePool", ["a"], ["b"]),
        helper.make_node("Flatten", ["b"], ["out"]),
    ]
    constants = {"scale": [1, 2, 3], "shift": [0, 0, 1], "mean": [0.5, -1, 0], "variance": [4, 1, 9]}
    network = load_model(write_graph(tmp_path / "a.onnx", nodes, constants)).backbone
    assert network(torch.ones(1, 3, 16, 16))[0].tolist() == pytest.approx([0.25, 4, 2], abs=1e-4)


@pytest.mark.usefixtures("without_onnx_runtime")
def test_untranslatable_model_without_onnx_runtime_says_to_install_it(tmp_path):
    nodes = [helper.make_node("Softsign", ["data"], ["a"]), helper.make_node("Flatten", ["a"], ["out"])]
    with pytest.raises(InputError, match=r"Softsign.*requires onnxruntime"):
        load_model(write_graph(tmp_path / "a.onnx", nodes, {}))


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_corrupt_onnx_file_is_rejected(content, tmp_path):
    (tmp_path / "a.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.onnx"):
        load_model(tmp_path / "a.onnx")
