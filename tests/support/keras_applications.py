"""One member of every family in keras.applications, with random weights."""

import numpy as np

from support.keras_models import Built, finish, randomize

FAMILIES = [
    "ConvNeXtTiny",
    "DenseNet121",
    "EfficientNetB0",
    "EfficientNetV2B0",
    "InceptionResNetV2",
    "InceptionV3",
    "MobileNet",
    "MobileNetV2",
    "MobileNetV3Small",
    "NASNetMobile",
    "ResNet50",
    "ResNet50V2",
    "VGG16",
    "VGG19",
    "Xception",
]


def application(name: str, size: int | None = None) -> Built:
    """The network with logits as its output, and its result for one image.

    Each batch norm gets the statistics of what reaches it, so the signal neither dies nor explodes.
    """
    import keras

    keras.backend.clear_session()
    random = np.random.default_rng(3)
    shape = size and (size, size, 3)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=shape, classifier_activation=None
    )
    randomize(model, random)
    shape = [side or 224 for side in model.input_shape[1:]]
    patches = keras.ops.image.resize(random.uniform(size=(5, 4, 4, 3)), shape[:2], "nearest")
    images = (random.uniform(128, 255, (5, *shape)) * np.asarray(patches)).astype(np.float32)
    norms = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    if norms:
        model(images, training=True)
    for norm in norms:
        # A channel that hardly varies over so few images would amplify rounding.
        variance = norm.moving_variance.numpy()
        norm.moving_variance.assign(variance + 0.02 * variance.mean())
    result = finish(model, {model.layers[0].name: images[:1]}, name)
    other = np.asarray(model(images[1:2]))
    assert np.abs(other - result.outputs[0]).max() > 1e-2 * np.abs(other).max(), "it is dead"
    return result


def check_application(name, folder, size=None):
    model = application(name, size)
    source = model.saved(".keras")
    try:
        for target in ("m.tflite", "m.onnx"):
            model.check_conversion(source, folder / target)
    finally:
        source.unlink()
