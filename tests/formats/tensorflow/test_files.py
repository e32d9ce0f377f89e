"""Checkpoints and SavedModels as TensorFlow writes them, whole and damaged."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from support import tensorflow_stored_cases as stored
from support.program import refusal, report
from support.runtimes import onnx_operators, tflite_operators
from support.tensorflow_graphs import TARGETS, assert_computes, output_flags, session, v1

pytestmark = pytest.mark.frameworks

RANDOM = np.random.default_rng(3)


def numbers(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize("target", TARGETS)
def test_checkpoint_with_every_kind_of_variable(target, tmp_path):
    cases = stored.variables()
    meta, wanted = stored.save_checkpoint(cases, tmp_path / "model")
    assert_computes(meta, cases.feeds, wanted, target, *output_flags(*wanted))


def test_set_turns_training_off(tmp_path):
    cases = stored.training_switches()
    meta, wanted = stored.save_checkpoint(cases, tmp_path / "model")
    flags = ["--set", "x0:0=false", *output_flags(*wanted)]
    inputs = {"x2": cases.feeds["x2"]}
    converted = assert_computes(meta, inputs, wanted, "onnx", *flags, "--set", "x1=1")
    assert set(onnx_operators(converted)) <= {"Add", "Identity"}
    assert "--set keep_prob=1" in refusal(meta, converted, *flags, "--set", "x1=0.5")
    assert "AssignAdd" in refusal(meta, converted, "--set", "x1=1", *output_flags(*wanted))


@pytest.fixture(scope="module")
def sharded_original(tmp_path_factory):
    """y = x * first * second, with a shard for each variable, and an optimizer."""
    folder = tmp_path_factory.mktemp("sharded")
    x, weights = numbers(2, 3), {"first": numbers(3, 4), "second": numbers(4, 5)}
    with tf.Graph().as_default():
        y = v1.placeholder(tf.float32, [None, 3], "x")
        for device, (name, value) in enumerate(weights.items()):
            with tf.device(f"/cpu:{device}"):
                y = y @ v1.get_variable(name, initializer=value)
        loss = tf.reduce_sum(tf.identity(y, "y") - v1.placeholder(tf.float32), name="loss")
        v1.train.AdamOptimizer().minimize(loss)
        saver = v1.train.Saver(sharded=True)
        with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as running:
            running.run(v1.global_variables_initializer())
            saver.save(running, str(folder / "model"))
            return folder, {"x": x}, running.run({"y": "y:0"}, {"x:0": x})


@pytest.fixture
def sharded(sharded_original, tmp_path):
    return shutil.copytree(sharded_original[0], tmp_path / "checkpoint")


def test_shards_and_ways_to_name_them(sharded, sharded_original):
    _, inputs, wanted = sharded_original
    shards = sorted(sharded.glob("model.data-*"))
    assert len(shards) > 1
    assert_computes(sharded, inputs, wanted, "run", "--output", "y")
    meta = (sharded / "model.meta").rename(sharded.parent / "elsewhere.meta")
    assert "--weights" in refusal(meta, meta.with_suffix(".onnx"), "--output", "y")
    for weights in (sharded, sharded / "model", sharded / "model.index", shards[1]):
        assert_computes(meta, inputs, wanted, "run", "--output", "y", "--weights", weights)


def test_a_training_graph_needs_its_outputs_named(sharded):
    message = refusal(sharded / "model.meta", sharded / "model.onnx")
    assert "--output" in message
    assert "loss" in message
    assert "Adam" not in message


def flip_bit(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def last_shard(folder):
    return max(folder.glob("model.data-*"))


def replace_weights(folder, **weights):
    tensors = list(weights.values())
    tf.raw_ops.SaveV2(
        prefix=str(folder / "model"),
        tensor_names=list(weights),
        shape_and_slices=[""] * len(tensors),
        tensors=tensors,
    )


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda f: flip_bit(last_shard(f), 5), ["'second' has the wrong checksum", "model.data-"]),
        (lambda f: flip_bit(f / "model.index", 20), ["model.index", "wrong checksum"]),
        (lambda f: flip_bit(f / "model.index", -1), ["model.index", "no checkpoint index"]),
        (lambda f: last_shard(f).unlink(), ["model.data-", "'second'", "is missing"]),
        (lambda f: last_shard(f).write_bytes(b"12345678"), ["cut short", "'second'"]),
        (lambda f: replace_weights(f, first=numbers(3, 4)), ["no tensor 'second'"]),
        (
            lambda f: replace_weights(f, first=numbers(4, 3), second=numbers(4, 5)),
            ["float32[3, 4]", "'first'", "float32[4, 3]"],
        ),
        (
            lambda f: replace_weights(f, first=np.zeros((3, 4)), second=numbers(4, 5)),
            ["'first'", "float64"],
        ),
    ],
)
def test_damaged_checkpoints_are_refused(sharded, damage, words):
    damage(sharded)
    message = refusal(sharded / "model.meta", sharded / "model.onnx", "--output", "y")
    assert all(word in message for word in words), message


def test_an_index_of_many_blocks(tmp_path):
    weights = {f"{i:05}{'x' * 200}{i}": numbers(2) for i in range(3000)}
    replace_weights(tmp_path, **weights)
    assert (tmp_path / "model.index").stat().st_size > 2 * 256 * 1024
    chosen = list(weights)[::333]
    with tf.Graph().as_default() as graph:
        tf.stack([v1.get_variable(name, [2]) for name in chosen], name="y")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    wanted = {"y": np.stack([weights[name] for name in chosen])}
    assert_computes(tmp_path / "graph.pb", {}, wanted, "run", "--output", "y")


@pytest.mark.parametrize("as_text", [False, True])
def test_saved_model_of_tensorflow_1(as_text, tmp_path):
    inputs = {"a": numbers(2, 3), "b": numbers(2, 4)}
    with tf.Graph().as_default(), session() as running:
        b, a = v1.placeholder(tf.float32, [None, 4]), v1.placeholder(tf.float32, [None, 3])
        y = a @ v1.get_variable("weights", [3, 4]) + b
        outputs = {"sum": y, "positive": tf.nn.relu(y)}
        running.run(v1.global_variables_initializer())
        wanted = running.run(dict(sorted(outputs.items())), {a: inputs["a"], b: inputs["b"]})
        signature = v1.saved_model.predict_signature_def({"b": b, "a": a}, outputs)
        other = v1.saved_model.predict_signature_def({"b": b}, {"twice": b * 2})
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(running, ["train"], {"one": other, "two": signature})
        builder.add_meta_graph(["serve"], {"serving_default": signature, "other": other})
        builder.save(as_text)
    model, twice = tmp_path / "model", ({"b": inputs["b"]}, {"twice": inputs["b"] * 2})
    assert_computes(model, inputs, wanted)
    assert_computes(next(model.glob("saved_model.*")), inputs, wanted, "onnx")
    assert_computes(model, inputs, {"sum": wanted["sum"]}, "run", "--output", "sum")
    assert_computes(model, *twice, "run", "--signature", "other")
    assert_computes(model, *twice, "run", "--tags", "train", "--signature", "one")
    result = tmp_path / "model.onnx"
    assert "serving_default" in refusal(model, result, "--signature", "missing")
    assert "--signature" in refusal(model, result, "--tags", "train")
    assert "train, serve" in refusal(model, result, "--tags", "gpu")


class Network(tf.Module):
    def __init__(self):
        self.weights = [tf.Variable(numbers(4, 4)) for _ in range(2)]
        self.calls = tf.Variable(0.0)

    @tf.function
    def layer(self, x, index):
        return tf.tanh(x @ self.weights[index], name="squashed")

    @tf.function(
        input_signature=[tf.TensorSpec([None, 4], name="x"), tf.TensorSpec([], tf.int32, "count")]
    )
    def serve(self, x, count):
        y = tf.identity(self.layer(x, 0), "hidden")
        for _ in tf.range(count):
            y = self.layer(y, 1) if tf.reduce_sum(y) > 0 else -self.layer(y, 0)
        return {"y": y, "size": tf.shape(x)[0]}

    @tf.function(input_signature=[tf.TensorSpec([2], name="x")])
    def counted(self, x):
        self.calls.assign_add(1)
        return x * self.calls


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    module, folder = Network(), tmp_path_factory.mktemp("network") / "model"
    signatures = {"serving_default": module.serve, "counted": module.counted}
    tf.saved_model.save(module, str(folder), signatures)
    inputs = {"count": np.array(4, np.int32), "x": numbers(3, 4)}
    wanted = {name: value.numpy() for name, value in sorted(module.serve(**inputs).items())}
    return module, folder, inputs, wanted


@pytest.mark.parametrize("target", TARGETS)
def test_saved_model_of_tensorflow_2(network, target):
    assert_computes(*network[1:], target, "--signature", "serving_default")


def test_any_tensor_of_a_function_can_be_an_input_or_an_output(network):
    module, folder, inputs, wanted = network
    hidden = {"hidden": module.layer(inputs["x"], 0).numpy()}
    assert_computes(folder, {"x": inputs["x"]}, hidden, "run", "--output", "hidden")
    rest = {**hidden, "count": inputs["count"]}
    assert_computes(folder, rest, {"y": wanted["y"]}, "onnx", "--input", "hidden", "--output", "y")


@pytest.mark.parametrize("lowered", [False, True])
def test_frozen_functions(network, lowered, tmp_path):
    module, _, inputs, wanted = network
    frozen = convert_variables_to_constants_v2(module.serve.get_concrete_function(), lowered)
    path = tmp_path / "frozen.pb"
    path.write_bytes(frozen.graph.as_graph_def().SerializeToString())
    names = [tensor.op.name for tensor in frozen.outputs]
    assert_computes(path, inputs, dict(zip(names, wanted.values(), strict=True)))
    assert [tensor["name"] for tensor in report("inspect", path)["inputs"]] == ["x", "count"]


def test_keras_3_export(tmp_path):
    layers, random = keras.layers, np.random.default_rng(9)
    image, words = (
        keras.Input((12, 10, 3), name="image"),
        keras.Input((5,), dtype="int32", name="words"),
    )
    x = layers.BatchNormalization()(layers.Conv2D(6, 3, padding="same")(image))
    x = layers.PReLU(shared_axes=[1, 2])(layers.Dropout(0.5)(x))
    x = layers.SeparableConv2D(4, 3, dilation_rate=2, activation="hard_swish")(x)
    x = layers.Conv2DTranspose(4, 3, 2, "same", activation="silu")(layers.UpSampling2D()(x))
    y = layers.Embedding(20, 8)(words)
    y = layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 4)(y, y, use_causal_mask=True))
    y = layers.Conv1D(4, 2, padding="causal", dilation_rate=2, activation="gelu")(y)
    model = keras.Model([image, words], {"picture": x, "text": y})
    model.set_weights(
        [random.uniform(0.1 if "variance" in w.path else -0.6, 0.6, w.shape) for w in model.weights]
    )
    inputs = {"image": numbers(2, 12, 10, 3), "words": random.integers(0, 20, (2, 5), np.int32)}
    wanted = {name: y.numpy() for name, y in model(list(inputs.values())).items()}
    model.export(tmp_path / "model")
    assert_computes(tmp_path / "model", inputs, wanted, "onnx")
    operators = tflite_operators(assert_computes(tmp_path / "model", inputs, wanted, "tflite"))
    assert operators[:2] == ["CONV_2D", "PRELU"]
    assert {"GELU", "HARD_SWISH"} <= set(operators)
