"""ONNX's own operator tests: all of them through the interpreter, and a sample through writers."""

import re

import pytest

from support.onnx_node_cases import node_cases, sweep
from support.operators_page import assert_published

STEPS = {"onnx": 7, "tflite": 7, "c": 29}
# These ask for infinities and for digits near zero, which the runtimes' own kernels lose.
DELICATE = ("small_loss_float32_mean", "special_values", "near_negative_one")


def test_all_in_the_interpreter(tmp_path):
    tally = sweep(node_cases(), "run", tmp_path)
    tally.assert_as_expected("nodes-run")
    assert_published("run", tally.counts())


@pytest.mark.parametrize(("target", "step"), STEPS.items())
def test_a_sample_through_a_writer(tmp_path, target, step):
    sweep(node_cases()[::step], target, tmp_path).assert_as_expected(f"nodes-{target}")


@pytest.mark.parametrize("opset", [9, 11])
def test_a_sample_in_an_old_opset(tmp_path, opset):
    empty = [case for case in node_cases() if re.search("allowzero|affine_grid_2d$", case.name)]
    tally = sweep(node_cases()[opset::19] + empty, "onnx", tmp_path, "--opset", opset)
    tally.assert_as_expected(f"nodes-onnx-{opset}")


@pytest.mark.parametrize("target", STEPS)
def test_delicate_cases(tmp_path, target):
    cases = [case for case in node_cases() if any(word in case.name for word in DELICATE)]
    sweep(cases, target, tmp_path).assert_as_expected(f"nodes-{target}")


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_empty_results_are_right_at_free_sizes(tmp_path, target):
    cases = [case.freed() for case in node_cases() if re.search("_slice|t_pad|set_bool", case.name)]
    sweep(cases, target, tmp_path).assert_as_expected(f"nodes-{target}-free")
