"""ONNX's own operator tests: all of them through the interpreter, and a sample through writers."""

import re

import pytest

from support.onnx_node_cases import node_cases, sweep
from support.operators_page import assert_published

SAMPLE_STEP = 7
COMPILED_STEP = 29
# These ask for infinities and for digits near zero, which the runtimes' own kernels lose.
DELICATE = ("small_loss_float32_mean", "special_values", "near_negative_one")


def test_nine_in_ten_run_and_none_is_wrong(tmp_path):
    tally = sweep(node_cases(), "run", tmp_path)
    tally.assert_none_wrong(0.9)
    assert_published("run", tally.counts())


@pytest.mark.parametrize(("target", "share"), [("onnx", 0.88), ("tflite", 0.85)])
def test_a_sample_converts_and_none_is_wrong(tmp_path, target, share):
    sweep(node_cases()[::SAMPLE_STEP], target, tmp_path).assert_none_wrong(share)


def test_a_smaller_sample_compiles_and_none_is_wrong(tmp_path):
    sweep(node_cases()[::COMPILED_STEP], "c", tmp_path).assert_none_wrong(0.7)


@pytest.mark.parametrize("target", ["onnx", "tflite", "c"])
def test_no_delicate_case_is_wrong(tmp_path, target):
    cases = [case for case in node_cases() if any(word in case.name for word in DELICATE)]
    if target == "tflite":  # which has no kernels for float64, and must refuse it
        wide = [case for case in cases if "float64" in case.name]
        assert not sweep(wide, target, tmp_path).passed
        cases = [case for case in cases if "float64" not in case.name]
    sweep(cases, target, tmp_path).assert_none_wrong(0.7)


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_empty_results_are_right_at_free_sizes(tmp_path, target):
    cases = [case.freed() for case in node_cases() if re.search("_slice|t_pad|set_bool", case.name)]
    sweep(cases, target, tmp_path).assert_none_wrong(0.9)
