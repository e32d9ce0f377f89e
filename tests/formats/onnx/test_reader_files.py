"""What ONNX files may hold, and what is said about those that are broken."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import refusal, run_nnferry
from support.runtimes import run_onnx
from support.schema import assert_schema_matches

INPUTS = {"x": np.random.default_rng(0).standard_normal((1, 3, 8, 9), np.float32)}


@pytest.fixture
def model():
    graph = OnnxGraph()
    y = graph.Conv(graph.input(1, 3, 8, 9), graph.weight(4, 3, 3, 2, name="w"), name="conv")
    return graph.model(graph.Relu(y, name="relu"))


@pytest.fixture
def refuse(tmp_path):
    def refuse(model):
        source = tmp_path / "source.onnx"
        source.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return refusal(source, tmp_path / "result.tflite")

    return refuse


def with_side_file(model, folder, location="weights.bin", **entries):
    """Moves the weights to `folder`/weights.bin, after three bytes that misalign them."""
    weights = model.graph.initializer[0]
    (folder / "weights.bin").write_bytes(b"abc" + weights.raw_data)
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": 3, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    return model


def test_schema():
    assert_schema_matches("formats/onnx/schema.h", "OnnxModel", onnx.ModelProto.DESCRIPTOR)


def reverse_nodes(model, _):
    model.graph.node.reverse()


def list_weights_as_inputs(model, _):
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, [4, 3, 3, 2]))


def leave_sizes_unnamed(model, _):
    for axis in (0, 2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].Clear()


def name_sizes_alike(model, _):
    for axis in (2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = "?"


def add_unneeded_unknown_node(model, _):
    model.graph.node.append(helper.make_node("Mystery", ["x"], ["unused"]))


@pytest.mark.parametrize(
    "change",
    [
        reverse_nodes,
        list_weights_as_inputs,
        leave_sizes_unnamed,
        name_sizes_alike,
        add_unneeded_unknown_node,
        with_side_file,
    ],
)
def test_harmless_variations(tmp_path, model, change):
    path = tmp_path / "m.onnx"
    onnx.save(model, path)
    wanted = run_onnx(path, INPUTS)
    change(model, tmp_path)
    path.write_bytes(model.SerializeToString())
    assert_close(run_nnferry(path, INPUTS), wanted)


def test_truncated(model, refuse):
    content = model.SerializeToString()
    for size in [2, 40, len(content) // 2, len(content) - 6, len(content) - 1]:
        assert "cut short" in refuse(content[:size])


def test_cycle(model, refuse):
    model.graph.node[0].input[0] = "relu_out"
    assert "cycle" in refuse(model)


def test_undefined_tensor(model, refuse):
    model.graph.node[1].input[0] = "nowhere"
    assert "'nowhere'" in refuse(model)


@pytest.mark.parametrize("name", ["x", "w", "conv_out"])
def test_node_repeats_a_name(model, refuse, name):
    model.graph.node.append(helper.make_node("Abs", ["relu_out"], [name]))
    assert f"'{name}'" in refuse(model)


def test_initializers_share_a_name(model, refuse):
    model.graph.initializer.append(model.graph.initializer[0])
    assert "two tensors are called 'w'" in refuse(model)


def test_shapes_that_do_not_fit(model, refuse):
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 5
    assert "'conv'" in refuse(model)


def test_too_little_data(model, refuse):
    model.graph.initializer[0].raw_data = bytes(10)
    assert "'w'" in refuse(model)


def test_unknown_attribute(model, refuse):
    model.graph.node[1].attribute.append(helper.make_attribute("slope", 0.5))
    message = refuse(model)
    assert "'relu'" in message
    assert "slope" in message


def test_newer_opset(model, refuse):
    model.opset_import[0].version = 99
    assert "opset 99" in refuse(model)


def test_unsupported_type(model, refuse):
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.STRING
    assert "STRING" in refuse(model)


def test_missing_side_file(tmp_path, model, refuse):
    assert "'absent.bin', which is missing" in refuse(with_side_file(model, tmp_path, "absent.bin"))


def test_short_side_file(tmp_path, model, refuse):
    assert "weights.bin" in refuse(with_side_file(model, tmp_path, offset=4))


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_side_file_outside_the_folder(tmp_path, model, route):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "link.bin").symlink_to(tmp_path / "weights.bin")
    location = {
        "parent": "../weights.bin",
        "absolute": tmp_path / "weights.bin",
        "link": "link.bin",
    }
    source = folder / "m.onnx"
    source.write_bytes(with_side_file(model, tmp_path, location[route]).SerializeToString())
    assert "folder" in refusal(source, folder / "m.tflite")


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18, "my": 1]>' + text)


def test_unsupported_operators_come_as_one_list(refuse):
    message = refuse(
        parsed("""
        g (float[2] x, bool c) => (float[2] y) {
            a = my.First (x)
            b = my.wrapper (a)
            y = If (c) <then_branch = t () => (r) { r = my.Second (b) },
                        else_branch = e () => (r) { r = Abs (b) }>
        }
        <domain: "my", opset_import: ["my": 1]> wrapper (x) => (y) { y = my.Third (x) }""")
    )
    assert all(name in message for name in ["my.First", "my.Second", "my.Third"])


def test_unknown_attribute_in_a_branch(refuse):
    model = parsed("""
        g (float[2] x, bool c) => (float[2] y) {
            y = If (c) <then_branch = t () => (r) { r = Relu <slope = 1> (x) },
                        else_branch = e () => (r) { r = Abs (x) }>
        }""")
    assert "slope" in refuse(model)


def test_function_that_calls_itself(refuse):
    model = parsed("""
        g (float[2] x) => (float[2] y) { y = my.f (x) }
        <domain: "my", opset_import: ["my": 1]> f (x) => (y) { y = my.f (x) }""")
    assert "call themselves" in refuse(model)


def test_sequence_as_an_output(refuse):
    assert "'y'" in refuse(
        parsed("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct (x) }")
    )
