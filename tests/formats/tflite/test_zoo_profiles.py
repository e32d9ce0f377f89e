"""Everything that a profile certifies, before the hardware's own tool. -s shows the counts."""

import pytest

from support.corpus import cases
from support.onnx_node_cases import node_cases
from support.profile_trials import (
    of_builtins,
    of_corpus,
    of_node_cases,
    of_random_graphs,
    quantized,
    sweep,
)
from support.tflite_cases import CASES

pytestmark = pytest.mark.zoo

GROUPS = "onnx tflite traps tensorflow tensorflow-text keras caffe caffe-text darknet mxnet coreml"
GROUPS += " nntrainer"


@pytest.mark.parametrize("profile", ["gpu", "micro"])
def test_corpus(profile, tmp_path):
    tally = sweep(of_corpus(cases(*GROUPS.split())), profile, tmp_path)
    tally.assert_as_expected(f"corpus-{profile}")


def test_quantized_models_of_the_corpus_on_the_npu(tmp_path):
    names = [name for name in cases("tflite") if name.endswith("int8")]
    sweep(of_corpus(names), "ethos-u", tmp_path).assert_as_expected("corpus-ethos-u")


@pytest.mark.parametrize("profile", ["gpu", "micro", "ethos-u"])
def test_builtins(profile, tmp_path):
    sweep(of_builtins(CASES, tmp_path), profile, tmp_path).assert_as_expected(f"builtins-{profile}")


@pytest.mark.parametrize("profile", ["gpu", "micro"])
def test_onnx_operators(profile, tmp_path):
    frozen = [case.frozen() for case in node_cases() if "expanded" not in case.name]
    sweep(of_node_cases(frozen, tmp_path), profile, tmp_path).assert_as_expected(f"nodes-{profile}")


@pytest.mark.parametrize("profile", ["gpu", "micro"])
def test_random_graphs(profile, tmp_path):
    tally = sweep(of_random_graphs(range(300), tmp_path), profile, tmp_path)
    tally.assert_as_expected(f"random-{profile}")


@pytest.mark.parametrize("profile", ["gpu", "micro", "ethos-u"])
def test_random_graphs_in_int8(profile, tmp_path):
    trials = quantized(of_random_graphs(range(100), tmp_path), tmp_path)
    sweep(trials, profile, tmp_path).assert_as_expected(f"random-int8-{profile}")
