"""The TensorFlow reader on real models and on small text graphs. Needs no TensorFlow."""

import numpy as np
import onnx
import pytest

from support.corpus import cases, corpus, description, model_of, reference, scoreboard
from support.measure import assert_close
from support.program import convert, nnferry, refusal, run_nnferry
from support.runtimes import load_tflite, onnx_operators, run_onnx

FLOAT = 'attr { key: "dtype" value { type: DT_FLOAT } }'
X = np.float32([[1, -2, 3], [-4, 5, -6]])


def node(name, operator, *inputs, rest=""):
    edges = " ".join(f'input: "{edge}"' for edge in inputs)
    return f'node {{ name: "{name}" op: "{operator}" {edges} {rest} }}\n'


def shape(key, *sizes):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    return f'attr {{ key: "{key}" value {{ shape {{ {dims} }} }} }}'


def placeholder(name, *sizes):
    return node(name, "Placeholder", rest=FLOAT + (shape("shape", *sizes) if sizes else ""))


def constant(name, contents):
    return node(name, "Const", rest=f'attr {{ key: "value" value {{ tensor {{ {contents} }} }} }}')


def function(name, body, result="y:output:0"):
    signature = f'name: "{name}" input_arg {{ name: "x" }} output_arg {{ name: "out" }}'
    returned = f'ret {{ key: "out" value: "{result}" }}'
    nodes = body.replace("node {", "node_def {")
    return f"function {{ signature {{ {signature} }} {nodes} {returned} }}"


def call(name, callee, argument):
    target = f'attr {{ key: "f" value {{ func {{ name: "{callee}" }} }} }}'
    return node(name, "PartitionedCall", argument, rest=target)


@pytest.fixture
def write(tmp_path):
    def written(text, name="model.pbtxt"):
        (tmp_path / name).write_text(text, newline="")
        return tmp_path / name

    return written


@pytest.mark.parametrize("target", ["run", "tflite", "onnx"])
def test_corpus(target):
    scoreboard(target, "tensorflow", "tensorflow-text")


@pytest.mark.parametrize("case", cases("tensorflow-text"))
def test_info_files_of_the_corpus(case, tmp_path):
    inputs, wanted = reference(case)
    model = convert(model_of(case), tmp_path / "m.onnx", "--info", corpus(case) / "test.info")
    assert_close(run_onnx(model, inputs), wanted)


@pytest.mark.parametrize("name", ["pose-hourglass", "espcn-x3", "mlperf-kws-savedmodel"])
def test_the_interface_is_inferred(name):
    case = f"tensorflow/{name}"
    inputs, wanted = reference(case)
    got = run_nnferry(model_of(case), inputs)
    for output, array in wanted.items():
        assert_close(got[output], array, description(case).get("tolerance", 1e-4))


def test_a_loop_of_the_corpus_becomes_a_gru(tmp_path):
    flags = ["--input", "Mfcc:0", "--shape", "Mfcc:0=1,25,10"]
    model = model_of("tensorflow/kws-gru")
    operators = onnx_operators(convert(model, tmp_path / "m.onnx", *flags))
    assert "GRU" in operators
    assert "Loop" not in operators
    assert "--input" in refusal(model, tmp_path / "m.onnx")
    assert "--input and its --shape" in refusal(model, tmp_path / "m.onnx", "--input", "Mfcc")
    cut = ("--input", "decoded_sample_data", "--input", "decoded_sample_data:1")
    assert "--shape decoded_sample_data=" in refusal(model, tmp_path / "m.onnx", *cut)


CHAIN = node("z", "Neg", "y:0", "^x") + node("y", "Relu", "x") + placeholder("x")


def test_info_gives_the_interface(write):
    text = "\ufeff# a comment\r\n\r\nOutput , z:0,TF_FLOAT, [ 2,3 ] # more\r\n"
    text += "input, y, TF_FLOAT, [-1, 3]"
    got = run_nnferry(write(CHAIN), {"y": X}, "--info", write(text, "m.info"))
    assert_close(got, {"z": -X})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("output, z:0, TF_FLOAT", "line 2: expected"),
        ("result, z:0, TF_FLOAT, [2, 3]", "line 2: expected input or output"),
        ("output, z:0, TF_REAL, [2, 3]", "line 2: 'TF_REAL'"),
        ("output, z:0, TF_FLOAT, [2, x]", "line 2: 'x' is no size"),
        ("output, w:0, TF_FLOAT, [2, 3]", "no tensor 'w'"),
        ("output, z:0, TF_FLOAT, [3, 2]", "is listed as DT_FLOAT [3, 2], but is float32[2, 3]"),
        ("output, z:0, TF_INT32, [2, 3]", "is listed as DT_INT32"),
        ("", "lists no output"),
    ],
)
def test_bad_info_is_refused(write, tmp_path, line, message):
    info = write(f"input, x:0, TF_FLOAT, [2, 3]\n{line}\n", "m.info")
    assert message in refusal(write(CHAIN), tmp_path / "m.onnx", "--info", info)


def test_missing_shapes_and_names_are_explained(write, tmp_path):
    model, result = write(CHAIN + node("dense/Tanh", "Tanh", "x")), tmp_path / "m.onnx"
    assert "--shape x=" in refusal(model, result)
    assert "dense/Tanh" in refusal(model, result, "--shape", "2,3", "--output", "tanh")
    got = run_onnx(convert(model, result, "--shape", "x:0=2,3"), {"x": X})
    assert_close(got, {"z": -np.maximum(X, 0), "dense/Tanh": np.tanh(X)})


def test_a_node_may_name_a_function_as_its_operator(write):
    slope = 'attr { key: "alpha" value { placeholder: "slope" } }'
    leak = function("Leak", node("y", "LeakyRelu", "x", rest=slope), "y:activations:0")
    use = node("y", "Leak", "x", rest='attr { key: "slope" value { f: 0.5 } }')
    got = run_nnferry(write(f"{placeholder('x', 2, 3)}{use} library {{ {leak} }}"), {"x": X})
    assert_close(got, {"y": np.maximum(X, X / 2)})


def library_of(*functions):
    return call("y", "f0", "x") + f"library {{ {' '.join(functions)} }}"


DOUBLING = [
    function(f"f{i}", call("t", f"f{i + 1}", "x") + call("y", f"f{i + 1}", "t:output:0"))
    for i in range(40)
]
BAD_GRAPHS = {
    "'f0' calls itself": library_of(
        function("f0", call("y", "f1", "x")), function("f1", call("y", "f0", "x"))
    ),
    "'f1' is not in the file": library_of(function("f0", call("y", "f1", "x"))),
    "doesn't compute its result": library_of(function("f0", "")),
    "too many nodes": library_of(*DOUBLING, function("f40", node("y", "Identity", "x"))),
    "cycle": node("y", "Add", "x", "z") + node("z", "Neg", "y"),
    "no node makes its input 'w'": node("y", "Add", "x", "w"),
    "no output 1": node("y", "Neg", "x:1"),
    "two nodes are called 'y'": node("y", "Neg", "x") * 2,
    "line 2: there is no field 'inptu'": node("y", "Neg", "x", rest='inptu: "x"'),
    "attribute 'mode'": node("y", "Neg", "x", rest='attr { key: "mode" value { i: 2 } }'),
    "lists 2 values": constant("y", "dtype: DT_FLOAT tensor_shape {} float_val: [1, 2]"),
    "of another type": constant("y", "dtype: DT_FLOAT tensor_shape {} int_val: 1"),
    "bytes": constant(
        "y", 'dtype: DT_FLOAT tensor_shape { dim { size: 2 } } tensor_content: "1234"'
    ),
    "well-formed": node("y", "Merge", "x", "z") + node("z", "Neg", "x"),
    "--weights": node("y", "VariableV2", rest=FLOAT),
}


@pytest.mark.parametrize("message", BAD_GRAPHS)
def test_bad_graphs_are_refused(write, tmp_path, message):
    model = write(placeholder("x", 2, 3) + BAD_GRAPHS[message])
    assert message in refusal(model, tmp_path / "m.onnx", "--output", "y")


OPTIONS = """
attr { key: "count" value { i: -3 } } attr { key: "gain" value { f: 0.25 } }
attr { key: "mode" value { s: "fast" } } attr { key: "exact" value { b: true } }
attr { key: "taps" value { list { i: [1, 300] } } } attr { key: "_class" value { s: "x" } }
"""
CUSTOM = placeholder("x", 2, 3) + node("own", "Warp", "x", rest=OPTIONS) + node("y", "Relu", "own")
DECLARED = f'custom_op {{ name: "own" op: "Warp" {FLOAT} {shape("output_shape", 2, 5)} }}'


def test_custom_operators_reach_the_targets(write, tmp_path):
    from ai_edge_litert.schema_py_generated import ModelT
    from flatbuffers import flexbuffers

    model, flags = write(CUSTOM), ["--custom-ops", write(DECLARED, "custom.conf")]
    options = {"count": -3, "gain": 0.25, "mode": "fast", "exact": True, "taps": [1, 300]}
    assert "Warp" in refusal(model, tmp_path / "m.tflite")
    for ending in ("tflite", "circle", "onnx"):
        done = nnferry("convert", model, "-o", tmp_path / f"m.{ending}", *flags)
        assert "custom operators" in done.stdout + done.stderr
    for ending in ("tflite", "circle"):
        written = ModelT.InitFromPackedBuf(bytearray((tmp_path / f"m.{ending}").read_bytes()))
        first = written.subgraphs[0].operators[0]
        assert written.operatorCodes[first.opcodeIndex].customCode == b"Warp"
        assert flexbuffers.Loads(bytes(first.customOptions)) == options
    assert list(load_tflite(tmp_path / "m.tflite").get_output_details()[0]["shape"]) == [2, 5]

    written = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(written)
    first = written.graph.node[0]
    assert first.op_type == "Warp"
    assert first.domain in {opset.domain for opset in written.opset_import} - {""}
    values = {entry.name: onnx.helper.get_attribute_value(entry) for entry in first.attribute}
    assert values == {**options, "mode": b"fast"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"own"', '"other"', "no node 'other'"),
        ('"Warp"', '"Bend"', "is 'Warp', not 'Bend'"),
        ("output_shape", "shape", "dtype and output_shape"),
        ("size: 5", "size: -1", "no unknown size"),
        ("custom_op", "custom", "no field 'custom'"),
    ],
)
def test_bad_declarations_are_refused(write, tmp_path, old, new, message):
    declared = write(DECLARED.replace(old, new), "custom.conf")
    assert message in refusal(write(CUSTOM), tmp_path / "m.tflite", "--custom-ops", declared)
