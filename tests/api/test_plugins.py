"""--plugin with every reader. Results are judged in ONNX Runtime, against NumPy."""

import struct

import numpy as np
import onnx
import pytest
from flatbuffers import flexbuffers

from support import tfjs_models, torch7_models
from support.caffe_models import Net, blob_message, layer, noise, record, varint
from support.cntk_models import model_file
from support.darknet_models import HEADER
from support.measure import assert_close
from support.mxnet_models import write_symbol
from support.onnx_models import OnnxGraph
from support.paddle_models import JsonProgram
from support.plugins import PROBE, compile_plugin
from support.program import convert, nnferry, refusal, report, run_nnferry
from support.runtimes import run_onnx
from support.tflite_models import Kind, TfliteGraph
from support.torchscript_files import module_file

X, W, GAIN = noise(1, 2, 3, 4), noise(4), 2.5


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return ["--plugin", compile_plugin(PROBE, tmp_path_factory.mktemp("plugin"))]


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def onnx_model(folder, operator, *inputs, domain="test", **attributes):
    graph = OnnxGraph()
    y = graph.add(operator, graph.input(value=X), *inputs, domain=domain, **attributes)
    return graph.save(folder / "m.onnx", *np.atleast_1d(y).tolist())


def onnx_with_input(folder):
    return onnx_model(folder, "Gain", W, gain=GAIN)


def onnx_with_attribute(folder):
    return onnx_model(folder, "Gain", gain=GAIN, w=onnx.numpy_helper.from_array(W))


def onnx_in_a_branch(folder):
    graph, helper = OnnxGraph(), onnx.helper
    x = graph.input(value=X)
    node = helper.make_node("Gain", [x, graph.constant(W)], ["y"], domain="test", gain=GAIN)
    branch = helper.make_graph([node], "branch", [], [helper.make_empty_tensor_value_info("y")])
    condition = graph.Greater(graph.ReduceMax(x, keepdims=0), 0.0)
    y = graph.If(condition, then_branch=branch, else_branch=branch)
    graph.opsets["test"] = 1
    return graph.save(folder / "m.onnx", y)


def tflite(folder):
    graph = TfliteGraph()
    y = graph.custom("Gain", bytes(flexbuffers.Dumps({"gain": GAIN})), graph.input(value=X), W)
    return graph.save(folder / "m.tflite", y)


def tensorflow(folder):
    dims = " ".join(f"dim {{ size: {size} }}" for size in X.shape)
    return written(
        folder / "m.pbtxt",
        f"""node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
                   attr {{ key: "shape" value {{ shape {{ {dims} }} }} }} }}
            node {{ name: "y" op: "Gain" input: "x" attr {{ key: "gain" value {{ f: {GAIN} }} }}
                   attr {{ key: "w" value {{ tensor {{ dtype: DT_FLOAT float_val: {W.tolist()}
                          tensor_shape {{ dim {{ size: 4 }} }} }} }} }} }}""",
    )


def tfjs(folder):
    gain = tfjs_models.node("y", "Gain", "x", "w", gain={"f": GAIN})
    nodes = [tfjs_models.placeholder("x", *X.shape), tfjs_models.constant("w", 4), gain]
    return tfjs_models.write_model(folder, nodes, {"w": W})


def paddle(folder):
    program = JsonProgram()
    y = program.add("1.gain", program.input("x", *X.shape), program.parameter("w", W), gain=GAIN)
    return program.save(folder / "m.json", y=y)


def torch7(folder):
    module = torch7_models.Module("own.Gain", gain=GAIN, w=W, gradInput=W, train=True)
    return torch7_models.write_model(folder, module), "--shape=1,2,3,4"


def mxnet(folder):
    write_symbol(folder / "m-symbol.json", [f"Gain data,w gain={GAIN}"])
    listed = ",".join(map(str, W))
    return folder / "m-symbol.json", "--shape=data=1,2,3,4", "--shape=w=4", f"--set=w={listed}"


def cntk(folder):
    return (
        model_file("user_function", folder),
        "--shape=x=1,2,3,4",
        f"--set=w={','.join(map(str, W))}",
    )


def caffe_text(folder, settings=f"gain_param {{ inner: < gain: {GAIN}f; > }}", blobs=(W,)):
    net = Net(layer("Gain", f"param {{ lr_mult: 1 }} {settings}"), {"x": X}, {"y": list(blobs)})
    return net.save(folder / "m.prototxt")


def caffe_binary(folder, more=b""):
    gain = varint(1 << 3 | 5) + struct.pack("<f", GAIN)
    fields = [record(1, b"y"), record(2, b"Gain"), record(3, b"x"), record(4, b"y")]
    fields += [record(7, blob_message(W)), record(200, record(3, gain) + more)]
    inputs = record(3, b"x") + b"".join(record(4, size) for size in X.shape)
    return written(folder / "m.caffemodel", inputs + record(100, b"".join(fields)))


def darknet(folder):
    """Two layers, of which the second must find its weights after those of the first."""
    written(folder / "m.weights", HEADER + np.ones_like(W).tobytes() + W.tobytes())
    return written(
        folder / "m.cfg", f"[net]\nchannels=2\nheight=3\nwidth=4\n[gain]\n[gain]\ngain={GAIN}\n"
    )


def ncnn(folder):
    written(folder / "m.bin", np.ones_like(W).tobytes() + W.tobytes())
    layers = f"Input x 0 1 x 0=4 1=3 2=2\nGain a 1 1 x a\nGain y 1 1 a y 0={GAIN}\n"
    return written(folder / "m.param", f"7767517\n3 3\n{layers}")


def nntrainer(folder):
    written(folder / "m.bin", np.ones_like(W).tobytes() + W.tobytes())
    return written(
        folder / "m.ini",
        "[Model]\nType=NeuralNetwork\nbatch_size=1\n[x]\nType=input\nInput_Shape=2:3:4\n"
        f"[a]\nType=gain\ninput_layers=x\n[b]\nType=gain\ninput_layers=a\ngain={GAIN}\n",
    )


def torchscript(folder):
    body = f"return ops.test.Gain(x, torch.tensor({W.tolist()}), gain={GAIN})"
    return module_file(folder, body), "--shape=1,2,3,4"


def results(source, folder, *flags, x=X):
    path = convert(source, folder / "out.onnx", *flags)
    return list(run_onnx(path, {onnx.load(path).graph.input[0].name: x}).values())


@pytest.mark.parametrize(
    "make",
    [onnx_with_input, onnx_with_attribute, onnx_in_a_branch, tflite, tensorflow, mxnet, caffe_text,
     caffe_binary, cntk, darknet, ncnn, nntrainer, paddle, tfjs, torch7, torchscript],
)  # fmt: skip
def test_an_operator_is_added(make, plugin, tmp_path):
    made = make(tmp_path)
    source, *flags = made if isinstance(made, tuple) else [made]
    assert "gain" in refusal(source, tmp_path / "out.prototxt", *flags).lower()
    assert_close(results(source, tmp_path, *plugin, *flags), [X * W * np.float32(GAIN)])


@pytest.mark.parametrize("ending", [".onnx", ".tflite", ".mlpackage"])
def test_an_operator_is_replaced(ending, plugin, tmp_path):
    source = convert(onnx_model(tmp_path, "Relu", domain=""), tmp_path / f"source{ending}")
    assert_close(results(source, tmp_path, *plugin), [-X])


def test_the_result_is_read_back_without_the_plugin(plugin, tmp_path):
    source = onnx_model(tmp_path, "Anything", build="Clip", text="low=0")
    assert_close(results(source, tmp_path, *plugin), [np.maximum(X, 0)])


def test_quantized_tensors_come_and_go_as_real_numbers(plugin, tmp_path):
    graph = TfliteGraph()
    x = graph.input(kind=Kind("int8", 0.5, 3), value=np.int8([-7, 3, 9]))
    source = graph.save(tmp_path / "m.tflite", graph.RELU(x, out=Kind("int8", 0.25, -1)))
    assert_close(run_nnferry(source, graph.feeds, *plugin), [np.int8([19, -1, -13])])


def test_several_results_with_a_free_size(plugin, tmp_path):
    source = onnx_model(tmp_path, "Parts", 2, offsets=[10.0, 20.0], outputs=2)
    x = noise(1, 2, 3, 7)
    got = results(source, tmp_path, *plugin, "--shape=1,2,3,width", x=x)
    assert_close(got, [x[..., :2] + np.float32([10, 20]), x[..., 2:]])


def test_ops_lists_what_is_added(plugin):
    readers = report("ops", *plugin)["readers"]
    assert "Gain" in readers["caffe"]
    assert "Gain" not in readers["onnx"]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"build": "Nothing"}, "can't build 'Nothing'"),
        ({"build": "Loop"}, "can't build 'Loop'"),
        ({"build": "Add"}, "Add can't take 1 operands"),
        ({"build": "Softmax", "text": "axis=1"}, "building Softmax(axis=1)"),
        ({"build": "Reshape", "text": "shape=[n]"}, "no tensor has a size called 'n'"),
        ({"build": "Split", "text": "axis=1, dims=[1, 1]"}, "uses several results"),
        ({"input": 5}, "a tensor that is absent"),
        ({"axis": 4}, "axis"),
        ({"axis": "last"}, "'axis' must be a number"),
        ({"output": 1}, "sets output 1, but the node has 1"),
        ({"forgets": 1}, "has not set output 0"),
        ({"weight": 1}, "in ONNX weights are inputs"),
        ({"surprise": 1}, "doesn't understand its attribute 'surprise'"),
    ],
)
def test_a_mistake_names_the_node(attributes, message, plugin, tmp_path):
    source = onnx_model(tmp_path, "Anything", **attributes)
    said = refusal(source, tmp_path / "out.onnx", *plugin)
    assert "node 'anything0' (test.Anything" in said
    assert message in said


def test_an_importer_refuses_a_node(plugin, tmp_path):
    said = refusal(onnx_model(tmp_path, "Parts", "x"), tmp_path / "out.onnx", *plugin)
    assert said.endswith("node 'parts0' (test.Parts): parts0 needs a constant\n")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda at: caffe_text(at, "gain_param { bias: [1, -2] }"), "'gain_param.bias'"),
        (lambda at: caffe_text(at, "relu_param { negative_slope: 1 }"), "'relu_param.negative_"),
        (lambda at: caffe_binary(at, record(4, 1)), "attribute '200.4'"),
        (lambda at: caffe_text(at, blobs=(W, W)), "holds 2 for it"),
        (lambda at: caffe_text(at, blobs=()), "no weights for a layer of this name"),
    ],
)
def test_nothing_of_a_caffe_layer_is_ignored(make, message, plugin, tmp_path):
    assert message in refusal(make(tmp_path), tmp_path / "out.onnx", *plugin)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("int other;", "doesn't define nnf_plugin_init"),
        ("int nnf_new(void); nnf_status START { return j ? nnf_new() : 0; }", "a later nnferry"),
        ("nnf_status START { return j ? NNF_BAD_USAGE : NNF_OK; }", "failed to start"),
        ('nnf_status START { return nnf_job_add_operator(j, "onxx", "A", f, 0); }', "read 'onxx'"),
        ('nnf_status START { return nnf_job_add_operator(j, "nnf", "A", f, 0); }', "none can be"),
        ('nnf_status START { return nnf_job_add_operator(j, "onnx", 0, f, 0); }', "a name"),
    ],
)
def test_a_bad_plugin_is_wrong_usage(code, message, tmp_path):
    head = "#include <nnferry.h>\n#define START nnf_plugin_init(nnf_job *j)\n"
    head += "void f(void *user, nnf_node *node) { (void)user, (void)node; }\n"
    compile_plugin(written(tmp_path / "bad.c", f"{head}{code}\n"), tmp_path)
    assert message in nnferry("ops", "--plugin", "bad.so", status=2, cwd=tmp_path).stderr


def test_a_missing_plugin_is_wrong_usage(tmp_path):
    assert "No such file" in nnferry("ops", "--plugin", tmp_path / "none.so", status=2).stderr
