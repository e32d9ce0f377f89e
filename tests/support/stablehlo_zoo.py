"""Larger models of Flax and Keras on JAX. It runs in the environment `jax`.

    python -m support.stablehlo_zoo FOLDER NAME...

writes each NAME.jax and NAME.npz. A transformer is also written as a SavedModel, NAME, and as what
TFLiteConverter makes of that, NAME.peer.tflite.
"""

import sys
from functools import partial
from pathlib import Path

from support import stablehlo_cases as cases  # isort: skip, since it chooses the backend of Keras

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


@cases.flax_case(cases.integers(0, 99, 1, 16))
def transformer_encoder(tokens):
    x = nn.Embed(99, 32)(tokens) + nn.Embed(16, 32)(jnp.arange(16))
    for _ in range(2):
        x = cases.transformer_block(x, nn.make_attention_mask(tokens > 9, tokens > 9), 4)
    return nn.softmax(nn.Dense(5)(nn.LayerNorm()(x)[:, 0]))


def rotated(x):
    angles = jnp.arange(x.shape[1])[:, None, None] * 1e4 ** -jnp.linspace(0, 1, x.shape[3] // 2)
    a, b = jnp.split(x, 2, -1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


class Layer(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        y = nn.RMSNorm()(x)
        q, k, v = (nn.DenseGeneral((heads, 8), use_bias=False)(y) for heads in (4, 2, 2))
        y = jax.nn.dot_product_attention(rotated(q), rotated(k), v, is_causal=True)
        x += nn.DenseGeneral(32, (2, 3), use_bias=False)(y)
        y = nn.RMSNorm()(x)
        gate, up = (nn.Dense(48, use_bias=False)(y) for _ in range(2))
        return x + nn.Dense(32, use_bias=False)(nn.silu(gate) * up), None


@cases.flax_case(cases.integers(0, 99, 1, 16))
def transformer_decoder(tokens):
    embedding = nn.Embed(99, 32)
    x, _ = Layer()(*Layer()(embedding(tokens), None))
    return embedding.attend(nn.RMSNorm()(x))


@cases.flax_case(cases.integers(0, 99, 1, 16))
def scanned_decoder(tokens):
    embedding = nn.Embed(99, 32)
    layers = nn.scan(Layer, variable_axes={"params": 0}, split_rngs={"params": True}, length=3)
    return embedding.attend(nn.RMSNorm()(layers()(embedding(tokens), None)[0]))


@cases.flax_case(cases.reals(2, 16, 16, 3))
def transformer_for_images(image):
    x = nn.Conv(32, (4, 4), 4)(image).reshape(2, 16, 32)
    x = jnp.concatenate([jnp.tile(nn.Embed(1, 32)(jnp.zeros((1, 1), int)), (2, 1, 1)), x], 1)
    x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x))
    x += nn.Dense(32)(nn.gelu(nn.Dense(64)(nn.LayerNorm()(x)), approximate=False))
    return nn.Dense(10)(x.mean(1))


@cases.flax_case(cases.reals(2, 12, 8, 3))
def denoiser(image):
    x = nn.silu(nn.GroupNorm(2)(nn.Conv(8, (3, 3), 2)(image)))
    x += nn.MultiHeadDotProductAttention(2)(x.reshape(len(image), -1, 8)).reshape(x.shape)
    return nn.ConvTranspose(3, (4, 4), (2, 2))(x) + jax.image.resize(
        x[..., :3], image.shape, "linear"
    )


def application(name):
    import keras

    def filled(shape):
        if len(shape) < 2:
            return cases.random.uniform(0.5, 1, shape).astype("float32")
        return cases.random.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype("float32")

    with keras.StatelessScope(initialize_variables=False):  # Keras's own initializers are slow
        model = getattr(keras.applications, name)(
            weights=None, input_shape=(64, 64, 3), include_top=False
        )
    trainable, others = (
        [filled(w.shape) if "float" in w.dtype else np.zeros(w.shape, w.dtype) for w in group]
        for group in (model.trainable_variables, model.non_trainable_variables)
    )
    given = cases.reals("b", 64, 64, 3, low=0, high=255)
    for layer in model.layers:  # the batch gives the statistics, or else the signal dies out
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    train = jax.jit(partial(model.stateless_call, training=True))
    _, others = train(trainable, others, given[1])
    return lambda image: model.stateless_call(trainable, others, image)[0], [given]


def write_peer(folder, name, function, inputs):
    import tensorflow as tf
    from jax.experimental import jax2tf

    module = tf.Module()
    module.call = tf.function(
        jax2tf.convert(function, with_gradient=False),
        input_signature=[tf.TensorSpec(x.shape, x.dtype) for x in inputs],
    )
    tf.saved_model.save(module, str(folder / name))
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / name))
    (folder / f"{name}.peer.tflite").write_bytes(converter.convert())


def main(folder, name):
    function, given = cases.CASES[name]() if name in cases.CASES else application(name)
    inputs = [x for _, x in given]
    exported = jax.export.export(jax.jit(function))(*cases.specifications(given))
    (folder / f"{name}.jax").write_bytes(exported.serialize())
    np.savez(folder / f"{name}.npz", *inputs, result_0=exported.call(*inputs))
    if name.startswith("transformer"):
        write_peer(folder, name, function, inputs)


if __name__ == "__main__":
    for model_name in sys.argv[2:]:
        main(Path(sys.argv[1]), model_name)
