"""int8 loses at most a point on networks that are trained here.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, 1998, CC BY 4.0).
"""

import warnings

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

from support.quantizing import only_output, quantize

pytestmark = pytest.mark.frameworks

HELD_OUT = 500


def block(inputs, outputs, kernel, activation, **options):
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False, **options)
    return [layer, nn.BatchNorm2d(outputs), activation()]


def small_cnn():
    layers = [*block(1, 8, 3, nn.ReLU), *block(8, 16, 3, nn.ReLU), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(256, 10))


def depthwise_network():
    layers = block(1, 16, 3, nn.ReLU6)
    for inputs, outputs, stride in ((16, 24, 2), (24, 32, 1), (32, 48, 2)):
        layers += block(inputs, inputs, 3, nn.ReLU6, groups=inputs, stride=stride)
        layers += block(inputs, outputs, 1, nn.ReLU6)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, 10))


@pytest.fixture(scope="module", params=[small_cnn, depthwise_network])
def trained(request, tmp_path_factory):
    """A model that takes all held-out images at once, its samples, the images and their labels."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    model = request.param()
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(8):
        for batch in torch.randperm(len(images) - HELD_OUT).split(48)[:-1]:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    path = tmp_path_factory.mktemp("digits") / "float.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.eval(), (images[-HELD_OUT:],), path, input_names=["x"], dynamo=False
        )
    pixels = images.numpy()
    return path, {"x": pixels[:HELD_OUT]}, {"x": pixels[-HELD_OUT:]}, digits.target[-HELD_OUT:]


@pytest.mark.parametrize("ending", ["tflite", "onnx", "c"])
def test_int8_loses_at_most_a_point(ending, trained, tmp_path):
    source, samples, images, labels = trained
    result = tmp_path / f"m.{ending}"
    quantize(source, result, "int8", samples)
    before, after = (
        100 * np.mean(only_output(path, images).argmax(1) == labels) for path in (source, result)
    )
    print(f"{before:.1f}% in float, {after:.1f}% in int8")
    assert before > 90
    assert after >= before - 1
