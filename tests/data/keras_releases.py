"""Adds a model of the installed Keras, with its results, to keras-releases.zip beside this file.

It runs under Python 3.7 too, which Keras 1 and 2 need. KERAS_BACKEND chooses their backend.
"""

import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np

RELEASE = tuple(int(part) for part in keras.__version__.split(".")[:3])
BACKEND = keras.backend._BACKEND if RELEASE < (2,) else keras.backend.backend()
layers = keras.layers


def keras_1():
    image, steps = layers.Input((3, 7, 6)), layers.Input((9, 3))
    first = {"dim_ordering": "th"}
    x = layers.Convolution2D(2, 3, 2, border_mode="same", **first)(image)
    yield [image, steps]
    yield layers.BatchNormalization(axis=1, epsilon=0.01)(x)
    yield layers.UpSampling2D((2, 3), **first)(x)
    yield layers.ZeroPadding2D((1, 2), **first)(x)
    yield layers.MaxPooling2D((2, 4), (2, 2), border_mode="same", **first)(x)
    yield layers.Convolution1D(3, 3, border_mode="same")(steps)
    yield layers.GRU(3)(steps)


def keras_2():
    image = layers.Input((7, 6, 3))
    yield [image]
    yield layers.Conv2D(2, (2, 3), strides=2, padding="same")(image)
    yield layers.AveragePooling2D(3, 2, padding="same")(image)
    if RELEASE >= (2, 2):
        yield layers.DepthwiseConv2D((2, 3), padding="same", depth_multiplier=2)(image)
        yield layers.SeparableConv2D(2, 3, strides=2, padding="same")(image)
    if RELEASE >= (2, 2) and BACKEND == "tensorflow":
        yield layers.UpSampling2D((2, 3), interpolation="bilinear")(image)


def keras_3():
    steps = layers.Input((9, 3))
    masked, pooled = layers.Masking()(steps), layers.GlobalAveragePooling1D
    yield [steps]
    yield pooled()(layers.Add()([masked, layers.Dense(3)(masked)]))
    yield layers.GroupQueryAttention(3, 4, 2)(steps, steps)


inputs, *outputs = {1: keras_1, 2: keras_2, 3: keras_3}[RELEASE[0]]()
model = keras.models.Model(inputs, outputs)
random = np.random.RandomState(0)
model.set_weights(
    [
        random.uniform(0.3, 1.3, w.shape) if w.ndim == 1 else random.normal(0, 0.5, w.shape)
        for w in model.get_weights()
    ]
)
shapes = [x.shape if RELEASE >= (3,) else x._keras_shape for x in inputs]
data = [random.normal(size=(2, *shape[1:])).astype(np.float32) for shape in shapes]
data[-1][0, -3:] = 0

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    np.savez(folder / "inputs.npz", *data)
    np.savez(folder / "outputs.npz", *[y.astype(np.float32) for y in model.predict(data)])
    if RELEASE >= (3,):
        model.save(folder / "model.keras")
    else:
        (folder / "model.json").write_text(model.to_json())
        model.save_weights(str(folder / "model.h5"))
    path = Path(__file__).with_name("keras-releases.zip")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.iterdir()):
            archive.write(file, f"{keras.__version__}-{BACKEND}/{file.name}")
