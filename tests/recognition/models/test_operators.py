"""Each operator against the onnx package's reference implementation."""

import numpy as np
import pytest
import torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from recognition.models.graph import run_nodes
from recognition.models.onnx_translation import parse_graph
from recognition.models.operators import OPERATORS

RNG = np.random.default_rng(0)


def make_floats(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def make_integers(*values):
    return np.array(values, np.int64)


X, POSITIVE, MATRIX = make_floats(2, 4, 7, 6), np.abs(make_floats(3, 4)) + 0.1, make_floats(3, 4)
BOOLEANS, SCALE = MATRIX > 0, make_floats(4)
SPATIAL_AXES = make_integers(-1, 2)
UNARY_OPERATORS = (
    "Abs Ceil Cos Elu Erf Exp Floor HardSwish Identity IsNaN Mish Neg Relu Round Sigmoid Sign Sin Softplus"
)
BINARY_OPERATORS = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Pow Sub Sum"
CASES = [
    *((name, [MATRIX], {}) for name in f"{UNARY_OPERATORS} Tanh Size Dropout LogSoftmax Swish".split()),
    *((name, [POSITIVE], {}) for name in ("Log", "Reciprocal", "Sqrt")),
    *((name, [POSITIVE, SCALE], {}) for name in BINARY_OPERATORS.split()),
    *((name, [X, SPATIAL_AXES], {"keepdims": 0}) for name in OPERATORS if name.startswith("Reduce")),
    *((name, [BOOLEANS, BOOLEANS[0]], {}) for name in ("And", "Or")),
    ("Attention", [X, X[:, :, :5], X[:, :, 2:]], {"scale": 0.3}),
    ("AveragePool", [X], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
    ("AveragePool", [X], {"kernel_shape": [3, 3], "pads": [0, 0, 1, 2], "strides": [2, 2]}),
    ("AveragePool", [X], {"kernel_shape": [3, 2], "pads": [0, 1, 1, 0], "count_include_pad": 1}),
    ("BatchNormalization", [X, SCALE, MATRIX[0], MATRIX[1], POSITIVE[0]], {"epsilon": 0.1}),
    ("Cast", [3 * MATRIX], {"to": 7}),
    ("CastLike", [make_integers(1, 2), MATRIX], {}),
    ("Clip", [X, np.float32(-0.5), np.float32(1)], {}),
    ("Clip", [X, None, np.float32(1)], {}),
    ("Concat", [MATRIX, POSITIVE], {"axis": -1}),
    ("ConstantOfShape", [make_integers(2, 3)], {"value": numpy_helper.from_array(make_integers(7))}),
    ("Conv", [X, make_floats(6, 2, 3, 3), make_floats(6)], {"group": 2, "auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    ("Conv", [X, make_floats(3, 4, 2, 2)], {"auto_pad": "SAME_LOWER"}),
    ("Conv", [X, make_floats(3, 4, 3, 2)], {"pads": [0, 1, 2, 0], "dilations": [2, 1]}),
    ("Conv", [X[0], make_floats(2, 7, 3)], {"pads": [1, 1]}),
    ("CumSum", [MATRIX, np.int64(1)], {"reverse": 1, "exclusive": 1}),
    ("Div", [make_integers(7, -7), np.int64(2)], {}),
    ("Einsum", [MATRIX, POSITIVE], {"equation": "ij,kj->ik"}),
    ("Expand", [MATRIX[:, :1], make_integers(2, 1, 5)], {}),
    ("Flatten", [X], {"axis": 2}),
    ("Gather", [X, np.int64(-1)], {"axis": 1}),
    ("Gather", [X, make_integers([0, -2], [3, 3])], {"axis": -2}),
    ("GatherND", [X, make_integers([0, 3], [1, 2])], {}),
    ("Gelu", [X], {}),
    ("Gelu", [X], {"approximate": "tanh"}),
    ("Gemm", [MATRIX, POSITIVE, SCALE], {"transA": 1, "alpha": 0.5, "beta": 2.0}),
    ("GlobalAveragePool", [X], {}),
    ("GlobalMaxPool", [X], {}),
    ("GroupNormalization", [X, SCALE, MATRIX[0]], {"num_groups": 2}),
    ("HardSigmoid", [3 * X], {"alpha": 1 / 6}),
    ("InstanceNormalization", [X, SCALE, MATRIX[0]], {}),
    ("LayerNormalization", [X, X[0, 0], X[1, 1]], {"axis": -2, "epsilon": 0.1}),
    ("LeakyRelu", [X], {"alpha": 0.3}),
    ("LpNormalization", [MATRIX], {"axis": 0}),
    ("MatMul", [X, make_floats(6, 3)], {}),
    ("MaxPool", [X], {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
    ("MaxPool", [-np.abs(X)], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 1, 1]}),
    ("Mod", [make_integers(7, -7), np.int64(3)], {}),
    ("Not", [BOOLEANS], {}),
    ("Pad", [X, make_integers(0, 0, 1, 2, 0, 0, 3, 0), np.float32(5)], {}),
    ("Pad", [X, make_integers(1, 2, 3, 0), None, SPATIAL_AXES], {"mode": "reflect"}),
    ("PRelu", [X, SCALE.reshape(4, 1, 1)], {}),
    ("PRelu", [make_floats(2, 4, 4, 4), SCALE], {}),  # NHWC
    ("Range", [np.int64(1), np.int64(8), np.int64(3)], {}),
    ("Reshape", [X, make_integers(0, -1, 3)], {}),
    ("Resize", [X, None, None, make_integers(2, 4, 10, 4)], {"mode": "linear"}),
    ("Resize", [X, None, np.array([1, 1, 2, 2], np.float32)], {}),
    ("RMSNormalization", [MATRIX, SCALE], {}),
    ("ScatterND", [MATRIX, make_integers([2], [0]), POSITIVE[:2]], {}),
    ("Shape", [X], {"start": 1, "end": -1}),
    ("Slice", [X, make_integers(1, -5), make_integers(2**63 - 1, -1), SPATIAL_AXES], {}),
    ("Slice", [X, make_integers(-1, 5), make_integers(-(2**63), 0), SPATIAL_AXES, make_integers(-1, -2)], {}),
    ("Softmax", [X], {"axis": 1}),
    ("Split", [X, make_integers(1, 3)], {"axis": 1}),
    ("Squeeze", [X[:1, :, :1], make_integers(-2)], {}),
    ("Tile", [MATRIX, make_integers(2, 3)], {}),
    ("Transpose", [X], {"perm": [0, 2, 3, 1]}),
    ("Unsqueeze", [MATRIX, make_integers(-1, 0)], {}),
    ("Where", [BOOLEANS, MATRIX, SCALE], {}),
]


def make_model(nodes, constants, opset):
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "test", [], [helper.make_empty_tensor_value_info("out")], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def run_translation(proto):
    graph = parse_graph(proto, "")
    return run_nodes(graph.nodes, graph.load_constants(graph.nodes), ["out"])[0].numpy()


@pytest.mark.parametrize(("operator", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_operator_matches_the_reference(operator, inputs, attributes):
    names = ["" if value is None else f"input_{index}" for index, value in enumerate(inputs)]
    output_names = ["unused", "out"] if operator == "Split" else ["out"]
    constants = {name: value for name, value in zip(names, inputs, strict=True) if name}
    proto = make_model([helper.make_node(operator, names, output_names, **attributes)], constants, opset=24)
    (expected,) = ReferenceEvaluator(proto).run(None, {})
    np.testing.assert_allclose(run_translation(proto), expected, rtol=1e-4, atol=1e-5, strict=True)


def test_softmax_before_opset_13_normalizes_all_axes_from_its_own():
    proto = make_model([helper.make_node("Softmax", ["x"], ["out"], axis=2)], {"x": X}, opset=11)
    np.testing.assert_allclose(run_translation(proto), np.exp(X) / np.exp(X).sum((2, 3), keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("condition", [False, True])
def test_branch_of_an_if_reads_the_outer_graph(condition):
    branches = {
        name: helper.make_graph(
            [helper.make_node(operator, ["x"], [name])], name, [], [helper.make_empty_tensor_value_info(name)]
        )
        for name, operator in (("then_branch", "Neg"), ("else_branch", "Relu"))
    }
    proto = make_model([helper.make_node("If", ["is_set"], ["out"], **branches)], {"x": X, "is_set": condition}, 17)
    np.testing.assert_array_equal(run_translation(proto), -X if condition else X.clip(0))


def test_nodes_may_be_in_any_order():
    nodes = [helper.make_node("Relu", ["a"], ["out"]), helper.make_node("Neg", ["x"], ["a"])]
    np.testing.assert_array_equal(run_translation(make_model(nodes, {"x": X}, 17)), (-X).clip(0))


def test_tensor_computed_from_a_shape_moves_to_the_device_of_the_data():
    nodes = [("Shape", ["x"], ["shape"], {}), ("Cast", ["shape"], ["a"], {"to": 1}), ("Mul", ["x", "a"], ["out"], {})]
    assert run_nodes(nodes, {"x": torch.ones(3, 2, device="meta")}, ["out"])[0].is_meta
