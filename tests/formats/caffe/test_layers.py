"""Caffe's layers against OpenCV 4. Those that it lacks or gets wrong are in test_bvlc.py."""

import pytest

from support.caffe_layer_cases import COMMON, FORKS, assert_every_route, save_and_run
from support.caffe_models import succeeded

CASES = COMMON | FORKS


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    return save_and_run(CASES, "opencv4", tmp_path_factory.mktemp("layers"))


@pytest.mark.parametrize("name", CASES)
def test_layer_matches_opencv(judged, name):
    path, result = judged[name]
    assert_every_route(CASES[name], path, succeeded(result))
