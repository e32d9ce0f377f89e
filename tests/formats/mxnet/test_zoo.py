"""Gluon's image classifiers, with seeded weights, against the `mxnet` package."""

import pytest

from support.mxnet_models import mxnet_results, shape_flags
from support.routes import assert_routes

pytestmark = pytest.mark.zoo

SIZES = {
    "alexnet": 128,
    "densenet121": 224,
    "inceptionv3": 299,
    "mobilenet0.5": 96,
    "resnet18_v1": 96,
    "resnet50_v2": 96,
    "squeezenet1.1": 224,
    "vgg11_bn": 64,
}


@pytest.mark.parametrize("name", SIZES)
def test_matches_mxnet(tmp_path, name):
    symbol, shapes = tmp_path / "m-symbol.json", {"data": (1, 3, SIZES[name], SIZES[name])}
    job = {"zoo": name, "symbol": symbol, "stem": tmp_path / "m-0000", "shapes": shapes}
    [(inputs, outputs)] = mxnet_results([job])
    assert_routes(symbol, inputs, outputs, *shape_flags(inputs))
