"""A member of each family of `paddle.vision`, from both generations, against Paddle itself."""

import runpy

import pytest

from support.corpus import scoreboard
from support.environments import python_of
from support.paddle_models import export, judged
from support.routes import assert_routes
from support.schema import assert_schema_matches

pytestmark = pytest.mark.zoo

SIZES = {
    "LeNet": 28,
    "alexnet": 224,
    "densenet121": 64,
    "googlenet": 224,
    "inception_v3": 96,
    "mobilenet_v1": 64,
    "mobilenet_v2": 64,
    "mobilenet_v3_small": 64,
    "resnet18": 64,
    "resnext50_32x4d": 64,
    "shufflenet_v2_swish": 64,
    "squeezenet1_1": 96,
    "vgg11": 64,
    "wide_resnet50_2": 64,
}


@pytest.mark.parametrize("generation", ["json", "protobuf"])
@pytest.mark.parametrize("name", SIZES)
def test_matches_paddle(name, generation, tmp_path):
    export(generation, tmp_path, "vision", f"{name}:{SIZES[name]}")
    assert_routes(*judged(tmp_path / name))
    for file in (tmp_path / name).iterdir():  # some have hundreds of megabytes
        file.unlink()


def test_the_corpus_compiles():
    scoreboard("c", "paddle")


def test_the_schema_is_paddles():
    (module,) = python_of("paddle").parents[1].glob("lib/*/*/paddle/base/proto/framework_pb2.py")
    descriptor = runpy.run_path(str(module))["ProgramDesc"].DESCRIPTOR
    assert_schema_matches("formats/paddle/schema.h", "PaddleProgramDesc", descriptor)
