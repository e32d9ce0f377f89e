"""Writes tfjs-models.zip beside this file: small models, and what TensorFlow.js computes for them.

It needs the `tensorflowjs` converter, tf-keras, Keras 3, and Node.js with `@tensorflow/tfjs`.
"""

import json
import subprocess
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflowjs.converters import converter, tf_saved_model_conversion_v2

RANDOM = np.random.default_rng(0)


def noise(*shape, low=-1):
    return RANDOM.uniform(low, 1, shape).astype(np.float32)


def randomized(model):
    for weight in model.weights:
        weight.assign(noise(*weight.shape, low=0.2 if "variance" in weight.name else -1))
    return model


def fused():
    layers = tf_keras.layers
    image = layers.Input((7, 6, 3), name="image")
    flat = layers.Flatten()(layers.MaxPooling2D(3)(image))
    outputs = []
    for activation in ("linear", "relu", "relu6", "elu", "leaky_relu", "sigmoid", "prelu"):
        for x in (
            layers.Conv2D(2, (2, 3), strides=2, padding="same")(image),
            layers.DepthwiseConv2D(3, dilation_rate=(2, 1), depth_multiplier=2)(image),
            layers.DepthwiseConv2D(3, strides=3, use_bias=False)(image),
            layers.Dense(3)(flat),
        ):
            special = {"prelu": layers.PReLU(), "leaky_relu": layers.LeakyReLU(0.1)}
            outputs.append((special.get(activation) or layers.Activation(activation))(x))
    outputs.append(layers.BatchNormalization()(layers.Conv2D(2, 3, use_bias=False)(image)))
    model = randomized(tf_keras.Model(image, outputs))
    return model, model, {"image": tf.TensorSpec([None, 7, 6, 3])}


def flow():
    """A loop around a conditional, a loop over a list, and constants of several types."""
    layers = tf_keras.layers
    model = tf_keras.Sequential([layers.Input((5, 3)), layers.LSTM(2, return_sequences=True)])
    weights, steps = noise(3, 3), tf.constant([4, 0, 2], tf.int64)

    def step(i, x):
        return i + 1, tf.cond(tf.reduce_sum(x) > 0, lambda: x @ weights, lambda: tf.tanh(x) + 0.5)

    def call(steps_in, start):
        count = tf.cast(tf.reduce_max(start) * 2, tf.int32) + 3
        looped = tf.while_loop(lambda i, _: i < count, step, (0, start))[1]
        picked = tf.where([True, False], tf.gather(model(steps_in), steps, axis=1), 7.0)
        return {"looped": looped, "picked": picked}

    specs = {"steps_in": tf.TensorSpec([2, 5, 3]), "start": tf.TensorSpec([2, 3])}
    return randomized(model), call, specs


def table():
    module = tf.Module()
    pairs = tf.lookup.KeyValueTensorInitializer(tf.constant([2, 0]), noise(2))
    module.table = tf.lookup.StaticHashTable(pairs, 9.0)

    def call(tokens):
        return module.table.lookup(tokens)

    return module, call, {"tokens": tf.TensorSpec([6], tf.int32)}


def convert_graph(make, folder, **options):
    module, call, specs = make()
    signature = [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in specs.items()]
    function = tf.function(lambda *inputs: call(*inputs), input_signature=signature)
    with tempfile.TemporaryDirectory() as saved:
        tf.saved_model.save(module, saved, signatures=function)
        tf_saved_model_conversion_v2.convert_tf_saved_model(saved, str(folder), **options)


def layers_model(library):
    """TensorFlow.js lacks attention, and a GRU that resets after its product."""
    layers = library.layers
    is_old = library is tf_keras
    image, tokens = layers.Input((5, 4, 3), name="image"), layers.Input((6,), name="tokens")
    inner = [layers.Input((5, 4, 3)), layers.DepthwiseConv2D(2), layers.BatchNormalization()]
    x = layers.Embedding(3, 4, mask_zero=is_old)(tokens)
    outputs = [
        library.Sequential(inner)(image),
        layers.Conv2D(2, 2, name="block/conv" if is_old else None)(image),
        layers.UpSampling2D(2, interpolation="bilinear")(image),
        layers.Bidirectional(layers.LSTM(2, return_sequences=True))(x),
        layers.GRU(2, reset_after=not is_old)(x),
        layers.TimeDistributed(layers.Dense(2))(x),
    ]
    if not is_old:
        outputs.append(layers.MultiHeadAttention(2, 2)(x, x))
        outputs.append(layers.RNN([layers.LSTMCell(4), layers.LSTMCell(4)])(x))
    return randomized(library.Model([image, tokens], outputs))


def convert_layers(library, ending, folder, **options):
    model = layers_model(library)
    convert = {
        "h5": converter.dispatch_keras_h5_to_tfjs_layers_model_conversion,
        "keras": converter.dispatch_keras_keras_to_tfjs_layers_model_conversion,
    }[ending]
    with tempfile.TemporaryDirectory() as saved:
        model.save(f"{saved}/model.{ending}")
        convert(f"{saved}/model.{ending}", str(folder), **options)
    if library is keras:  # which TensorFlow.js can't load
        inputs = {"image": noise(2, 5, 4, 3), "tokens": np.floor(noise(2, 6, low=0) * 3)}
        outputs = [y.numpy().tolist() for y in model(list(inputs.values()))]
        results = {"inputs": {name: x.tolist() for name, x in inputs.items()}, "outputs": outputs}
        (folder / "results.json").write_text(json.dumps(results))


def stored_as(dtype):
    return {"quantization_dtype_map": {dtype: True}, "weight_shard_size_bytes": 301}


def main(root):
    convert_graph(fused, root / "graph-fused", **stored_as("float16"))
    convert_graph(flow, root / "graph-switches", **stored_as("uint16"))
    convert_graph(flow, root / "graph-functions", control_flow_v2=True)
    convert_graph(table, root / "graph-table")
    convert_layers(
        tf_keras, "h5", root / "keras2", split_weights_by_layer=True, **stored_as("uint8")
    )
    convert_layers(keras, "h5", root / "keras3-h5")
    convert_layers(keras, "keras", root / "keras3-archive")
    subprocess.run(["node", Path(__file__).with_suffix(".js"), root], check=True)
    with zipfile.ZipFile(Path(__file__).with_name("tfjs-models.zip"), "w", zipfile.ZIP_LZMA) as out:
        for path in sorted(root.glob("*/*")):
            if path.name != "results.json":
                out.write(path, path.relative_to(root))
                continue
            results = json.loads(path.read_text())
            arrays = results["inputs"] | {f"out{i}": y for i, y in enumerate(results["outputs"])}
            with out.open(f"{path.parent.name}/results.npz", "w") as file:
                np.savez(file, **{name: np.float32(array) for name, array in arrays.items()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
