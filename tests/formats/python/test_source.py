"""The written PyTorch, Keras and TensorFlow code, run in its framework."""

import ast
import runpy
import subprocess

import numpy as np
import pytest
from onnx import helper

from support import attention_cases
from support import kernel_graphs as graphs
from support.corpus import model_of, reference, scoreboard
from support.environments import python_of
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, nnferry
from support.runtimes import run_onnx
from support.written_python import FRAMEWORKS, call_written, import_file, run_written

pytestmark = pytest.mark.frameworks

every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
SAMPLE = ["traps/bidirectional-lstm-states", "traps/resize-rules", "tflite/mlperf-kws-int8"]


def write(source, framework, *flags):
    return convert(source, source.with_name("m.py"), "--to", framework, *flags)


def assert_passes_ruff(path):
    rules = ["--isolated", "--no-cache", "--select", "E,F,W,I,B,UP", "--line-length", "100"]
    command = [python_of("test"), "-m", "ruff", "check", *rules, path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def windows(graph):
    yield from graphs.convolutions(graph, 12)
    yield from graphs.pools(graph, 8)


@every_framework
@pytest.mark.parametrize(
    "family",
    [
        windows,
        graphs.products,
        graphs.elementwise,
        graphs.movement,
        graphs.reductions,
        graphs.recurrences,
        graphs.control,
    ],
)
def test_operators(framework, family, tmp_path):
    source = tmp_path / "m.onnx"
    inputs = graphs.build(source, family)
    got = run_written(framework, write(source, framework), inputs)
    assert_close(got, list(run_onnx(source, inputs).values()))
    assert_passes_ruff(tmp_path / "m.py")


@every_framework
def test_corpus_sample(framework, tmp_path):
    scoreboard(framework, *SAMPLE)
    for case in SAMPLE:
        assert_passes_ruff(convert(model_of(case), tmp_path / "m.py", "--to", framework))


def test_rounding_is_kept_and_lets_gradients_through(tmp_path):
    import torch

    graph = OnnxGraph()
    x = graph.add("Gemm", graph.input(4, 5), graph.weight(5, 3))
    scale, zero_point = graph.constant(np.float32(0.25)), graph.constant(np.int8(3))
    x = graph.add("QuantizeLinear", x, scale, zero_point)
    source = graph.save(tmp_path / "m.onnx", graph.add("DequantizeLinear", x, scale, zero_point))
    model = import_file(write(source, "pytorch")).load()
    got = model(*map(torch.from_numpy, graph.feeds.values()))
    assert_close([got.detach().numpy()], list(run_onnx(source, graph.feeds).values()))
    got.sum().backward()
    assert [bool(weights.grad.abs().min() > 0) for weights in model.parameters()] == [True]
    assert "fake_quantize" not in write(source, "pytorch", "--dequantize").read_text()


def small_model(path, names=("first", "second")):
    """One matrix used by two layers, and a free batch."""
    graph = OnnxGraph()
    x = graph.input("batch", 5, value=graph.random.standard_normal((3, 5), np.float32))
    weights = graph.weight(5, 5)
    for name in names:
        x = graph.add("Tanh", graph.add("Gemm", x, weights, transB=1, name=name))
    graph.save(path, x)
    return graph.feeds


@every_framework
def test_shared_weights_stay_shared_and_the_script_saves_the_model(framework, tmp_path):
    from safetensors.numpy import load_file

    source = tmp_path / "m.onnx"
    inputs = small_model(source)
    path = write(source, framework)
    assert [value.shape for value in load_file(tmp_path / "m.safetensors").values()] == [(5, 5)]
    runpy.run_path(str(path), run_name="__main__")
    (x,) = inputs.values()
    if framework == "pytorch":
        import torch

        got = torch.export.load(tmp_path / "m.pt2").module()(torch.from_numpy(x)).detach()
    elif framework == "keras":
        import keras

        import_file(path)
        got = keras.saving.load_model(tmp_path / "m.keras").predict_on_batch(x)
    else:
        import tensorflow as tf

        saved = tf.saved_model.load(tmp_path / "m.savedmodel")
        got = saved.serve(x)
    assert_close([np.asarray(got)], list(run_onnx(source, inputs).values()))


@every_framework
def test_names_stay_text_and_hide_nothing(framework, tmp_path):
    import keras
    import tensorflow as tf
    import torch

    bases = {"pytorch": torch.nn.Module, "keras": keras.Model, "tensorflow": tf.Module}
    members = [name for name in dir(bases[framework]()) if name[0] != "_"]
    graph = OnnxGraph()
    x = graph.input(2, 3)
    for name in ['"\nimport os\n"', "{axis}$0", "lambda", "7", "é", "a.b", "a/b", "self", *members]:
        x = graph.add("Sin", graph.add("Gemm", x, graph.weight(3, 3), name=name))
    source = graph.save(tmp_path / "m.onnx", x)
    path = write(source, framework)
    tree = list(ast.walk(ast.parse(path.read_text())))
    assert "os" not in {node.name for node in tree if isinstance(node, ast.alias)}
    targets = [node for node in tree if isinstance(node, ast.Attribute)]
    assert not {node.attr for node in targets if isinstance(node.ctx, ast.Store)} & set(members)
    got = run_written(framework, path, graph.feeds)
    assert_close(got, list(run_onnx(source, graph.feeds).values()))


def landmarks(framework, folder):
    """The code for caffe/landmark106, a batch of images, and targets for them."""
    source = model_of("caffe/landmark106")
    flags = ["--weights", source.with_suffix(".caffemodel"), "--shape", "data=4,3,112,112"]
    path = convert(source, folder / "m.py", "--to", framework, *flags)
    inputs, outputs = reference("caffe/landmark106")
    random = np.random.default_rng(0)
    images = inputs["data"] + 0.3 * random.standard_normal((4, 3, 112, 112), np.float32)
    targets = np.repeat(outputs["bn6_3"], 4, 0) + np.float32(0.1)
    return import_file(path).load(), images, targets, [source, *flags]


def test_pytorch_code_exports_and_fine_tunes(tmp_path):
    import torch

    model, images, targets, (source, *flags) = landmarks("pytorch", tmp_path)
    images, targets = torch.from_numpy(images), torch.from_numpy(targets)
    exported = tmp_path / "exported.onnx"
    names = {"input_names": ["data"], "output_names": ["bn6_3"]}
    torch.onnx.export(model, (images,), exported, dynamo=False, **names)
    nnferry("verify", source, exported, *flags)

    assert any(isinstance(layer, torch.nn.BatchNorm2d) for layer in model.modules())
    optimizer = torch.optim.Adam(model.train().parameters(), 1e-4)
    losses = []
    for _ in range(4):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(images), targets)
        loss.backward()
        assert all(parameter.grad is not None for parameter in model.parameters())
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]


def test_keras_code_fine_tunes(tmp_path):
    import keras
    import tensorflow as tf

    model, images, targets, _ = landmarks("keras", tmp_path)
    assert any(isinstance(layer, keras.layers.BatchNormalization) for layer in model.layers)
    optimizer = keras.optimizers.SGD(1e-3)
    losses = []
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(images, training=True) - targets))
        gradients = tape.gradient(loss, model.trainable_variables)
        assert all(gradient is not None for gradient in gradients)
        optimizer.apply(gradients, model.trainable_variables)
        losses.append(float(loss))
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("key_heads", [attention_cases.HEADS, 2])
def test_attention_is_one_call_in_pytorch(key_heads, tmp_path):
    source = tmp_path / "m.onnx"
    inputs = attention_cases.build(source, key_heads, is_free=True)
    path = write(source, "pytorch")
    calls = path.read_text().count("F.scaled_dot_product_attention(")
    assert calls == len(attention_cases.MASKINGS)
    assert_close(run_written("pytorch", path, inputs), list(run_onnx(source, inputs).values()))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_loop_runs_in_a_direct_call(framework, tmp_path):
    graph = OnnxGraph()
    names = (
        [("i", 7, []), ("going", 9, []), ("before", 1, None)],
        [("goes_on", 9, []), ("after", 1, None)],
    )
    steps = [
        helper.make_node("Identity", ["going"], ["goes_on"]),
        helper.make_node("Tanh", ["before"], ["after"]),
    ]
    ends = ([helper.make_tensor_value_info(*end) for end in side] for side in names)
    y = graph.Loop(18, True, graph.input(1, 3), body=helper.make_graph(steps, "body", *ends))
    source = graph.save(tmp_path / "m.onnx", y)
    (got,) = call_written(framework, write(source, framework), graph.feeds)
    assert_close({y: got}, run_onnx(source, graph.feeds))
