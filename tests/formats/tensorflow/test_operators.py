"""Every operator of the TensorFlow reader, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework import graph_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2

from support import (
    tensorflow_control_cases,
    tensorflow_operator_cases,
    tensorflow_stateful_cases,
    tensorflow_stored_cases,
    tensorflow_tail_cases,
)
from support.noise import assert_distributed_alike
from support.program import convert, refusal, report
from support.runtimes import onnx_operators, run_file, run_tflite, tflite_operators
from support.schema import assert_schema_matches
from support.tensorflow_graphs import TARGETS, Cases, assert_computes, operators_in, session, v1

pytestmark = pytest.mark.frameworks

FAMILIES = (
    *tensorflow_operator_cases.FAMILIES,
    *tensorflow_control_cases.FAMILIES,
    *tensorflow_tail_cases.FAMILIES,
)


@pytest.mark.parametrize(
    ("family", "target"),
    [(family, target) for family in FAMILIES for target in TARGETS],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_operators_agree_with_tensorflow(family, target, tmp_path):
    family().assert_right(target, tmp_path)


def old_graph():
    """Operators that TensorFlow runs only in a graph of an early version."""
    cases = Cases()
    with cases.graph.as_default():
        cases.floats(2, 3, 5, 4)
        for name in ("mean", "variance", "beta", "gamma"):
            tf.constant(cases.numbers(4, low=0.1), name=name)
    graph = cases.graph.as_graph_def()
    graph.versions.producer = 6
    top = graph.node.add(name="top", op="TopK", input=["x0"])
    top.attr["k"].i = 2
    norms = []
    for scales in (False, True):
        inputs = ["x0", "mean", "variance", "beta", "gamma"]
        norms.append(
            graph.node.add(
                name=f"norm{scales}", op="BatchNormWithGlobalNormalization", input=inputs
            )
        )
        norms[-1].attr["variance_epsilon"].f = 0.01
        norms[-1].attr["scale_after_normalization"].b = scales
    for node in (top, *norms):
        node.attr["T"].type = tf.float32.as_datatype_enum
    return graph, cases.feeds, ["top", "top:1", *(node.name for node in norms)]


def test_retired_operators_agree_with_tensorflow(tmp_path):
    graph, feeds, names = old_graph()
    with tf.Graph().as_default(), session() as running:
        x, *_ = tf.import_graph_def(graph, name="", return_elements=["x0:0"])
        # TopK has lost its kernel, so its successor speaks for it.
        results = [*tf.math.top_k(x, 2), *(f"{name}:0" for name in names[2:])]
        fetches = dict(zip(names, results, strict=True))
        wanted = running.run(fetches, {"x0:0": feeds["x0"]})
    path = tmp_path / "old.pb"
    path.write_bytes(graph.SerializeToString())
    assert_computes(path, feeds, wanted, "run", *(f"--output={name}" for name in names))


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_noise_is_distributed_as_in_tensorflow(ending, tmp_path):
    graph, logits = tensorflow_tail_cases.noise_graph(), np.float32([[0, 1, -1], [2, 0, 0]])
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    flags = [
        f"--output={name}" for name in ("normal", "uniform", "integers", "truncated", "classes")
    ]
    got = run_file(convert(tmp_path / "m.pb", tmp_path / f"m.{ending}", *flags), {"logits": logits})
    with session(graph) as running:
        for name, array in got.items():
            assert_distributed_alike(array, running.run(f"{name}:0", {"logits:0": logits}))


def test_every_row_of_the_table_is_tested():
    graphs = [family().graph_def() for family in FAMILIES]
    graphs += [
        tensorflow_tail_cases.noise_graph().as_graph_def(),
        old_graph()[0],
        *tensorflow_stored_cases.graphs_with_variables(),
    ]
    graphs += [
        tensorflow_stateful_cases.graph_def(case) for case in tensorflow_stateful_cases.CASES
    ]
    rows = set(report("ops", "--from", "tensorflow")["readers"]["tensorflow"])
    assert len(rows) >= 150
    apart = {"XlaCallModule"}  # in tests/formats/stablehlo
    assert not rows.difference(apart, *map(operators_in, graphs))


def test_text_graphs_in_any_order(tmp_path):
    for family in (
        tensorflow_operator_cases.constants_and_sizes,
        tensorflow_control_cases.dataflow,
    ):
        cases = family()
        graph, shuffled = cases.graph_def(), graph_pb2.GraphDef()
        shuffled.node.extend(graph.node[i] for i in cases.random.permutation(len(graph.node)))
        path = tmp_path / "model.pbtxt"
        path.write_text(text_format.MessageToString(shuffled))
        inputs = {n.name: cases.feeds[n.name] for n in shuffled.node if n.op == "Placeholder"}
        assert_computes(
            path, inputs, cases.wanted, "run", *(f"--output={n}:0" for n in cases.wanted)
        )


def test_dilated_convolutions_become_one_operator_each(tmp_path):
    cases = tensorflow_operator_cases.dilated_convolutions()
    assert [n.op for n in cases.graph_def().node].count("SpaceToBatchND") == len(cases.outputs)
    operators = onnx_operators(cases.assert_right("onnx", tmp_path))
    assert operators.count("Conv") == len(cases.outputs)
    assert "Pad" not in operators
    assert "Slice" not in operators


def test_batch_norm_spelled_as_arithmetic_is_folded(tmp_path):
    g = Cases()
    with g.graph.as_default():
        y = tf.nn.conv2d(g.floats(1, 6, 5, 3), g.weights(3, 3, 3, 4), 1, "SAME")
        vectors = g.weights(4), abs(g.weights(4)), g.weights(4), g.weights(4)
        g.check(tf.nn.relu6(tf.nn.batch_normalization(y, *vectors, 1e-3)))
    assert tflite_operators(g.assert_right("tflite", tmp_path)) == ["CONV_2D"]


def test_prelu_spelled_as_arithmetic_is_raised(tmp_path):
    g = Cases()
    relu = tf.nn.relu
    with g.graph.as_default():
        x = [g.floats(1, 6, 5, 3) for _ in range(5)]
        g.check(relu(x[0]) + g.weights(3) * -relu(-x[0]))
        g.check(g.weights(3) * (x[1] - abs(x[1])) * 0.5 + relu(x[1]))
        g.check(tf.maximum(x[2], 0) + g.weights(1, 1, 3) * tf.minimum(0.0, x[2]))
        g.check(relu(x[3]) - 0.3 * relu(-x[3]))
        g.check(relu(x[4]) + g.weights(3) * abs(x[4]))  # Its positive side is scaled too.
    operators = onnx_operators(g.assert_right("onnx", tmp_path))
    assert sorted(operators) == ["Abs", "Add", "LeakyRelu", "Mul", *["PRelu"] * 3, "Relu"]


def test_fake_quantization_becomes_real(tmp_path):
    g = Cases()
    fake = tf.quantization.fake_quant_with_min_max_vars
    with g.graph.as_default():
        weights = fake(g.weights(3, 3, 3, 4), -0.7, 0.7, narrow_range=True)
        y = tf.nn.conv2d(fake(g.floats(1, 6, 5, 3), -2, 2), weights, 1, "SAME") + g.weights(4)
        g.check(fake(tf.nn.relu6(y), 0, 6))
    path = tmp_path / "model.pb"
    path.write_bytes(g.graph_def().SerializeToString())

    converted = convert(path, tmp_path / "model.tflite")
    assert tflite_operators(converted) == ["QUANTIZE", "CONV_2D", "DEQUANTIZE"]
    for got, wanted in zip(run_tflite(converted, g.feeds).values(), g.wanted.values(), strict=True):
        assert np.abs(got - wanted).max() <= 1.001 * 6 / 255  # The bias is rounded too.


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: tf.linalg.sqrtm(x) + tf.math.zeta(x, x) * tf.math.zeta(-x, x), "Zeta"),
        (lambda x: tf.linalg.sqrtm(x) + tf.math.zeta(x, x), "MatrixSquareRoot"),
        (lambda x: tf.map_fn(tf.math.bessel_i0e, tf.linalg.sqrtm(x)), "BesselI0e"),
        (lambda x: x + tf.random.stateless_uniform([3, 3], [1, 2]), "StatelessRandom"),
        (lambda x: tf.linalg.diag_part(x, k=1), "only the main diagonal"),
        (lambda x: tf.reduce_sum(x, tf.cast(x[0, 0], tf.int32)), "the axes"),
        (lambda x: tf.raw_ops.Switch(data=x, pred=True)[0], "never computed"),
    ],
)
def test_what_cannot_be_converted_is_refused(build, message, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(tf.float32, [3, 3], "x")), "y")
    path = tmp_path / "model.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    assert message in refusal(path, tmp_path / "model.onnx", "--output", "y")


@pytest.mark.parametrize(
    "message",
    [
        saved_model_pb2.SavedModel,
        tensor_bundle_pb2.BundleHeaderProto,
        tensor_bundle_pb2.BundleEntryProto,
    ],
)
def test_schema_matches_tensorflows_descriptors(message):
    assert_schema_matches("import/graphdef/schema.h", message.DESCRIPTOR.name, message.DESCRIPTOR)
