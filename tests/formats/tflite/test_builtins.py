"""Every builtin, read and written again, against LiteRT's own kernels."""

import re

import numpy as np
import pytest

from support.measure import assert_close
from support.program import convert, run_nnferry
from support.runtimes import run_tflite
from support.tflite_cases import CASES
from support.tflite_models import BUILTINS, SOURCES, TfliteGraph, as_list, versioned_operators

# The kernels of these quantize their float input on the fly, which only TFLite's must repeat.
HYBRID_TOLERANCE = 0.03
# These have tests of their own.
APART = re.compile("CUSTOM|RANDOM_|MULTINOMIAL|UNIQUE|STABLEHLO_(?!COMPOSITE)")


def saved(name, folder):
    graph = TfliteGraph()
    return graph, graph.save(folder / "source.tflite", *as_list(CASES[name](graph)))


def by_reference(name, path, graph):
    """The reference kernel of the local response norm misses the last channel of its window."""
    return run_tflite(path, graph.feeds, reference_kernels=name != "local_response")


def assert_agree(graph, got, wanted, steps, tolerance=1e-4):
    """Quantized outputs may be `steps` apart."""
    assert list(got) == list(wanted)
    for index, name in zip(graph.subgraph.outputs, wanted, strict=True):
        if steps and graph.subgraph.tensors[index].quantization:
            assert (got[name].shape, got[name].dtype) == (wanted[name].shape, wanted[name].dtype)
            assert np.abs(got[name].astype(int) - wanted[name]).max() <= steps, name
        else:
            assert_close(got[name], wanted[name], tolerance, name)


@pytest.mark.parametrize("name", CASES)
def test_the_interpreter_agrees_with_litert(name, tmp_path):
    graph, source = saved(name, tmp_path)
    wanted = by_reference(name, source, graph)
    tolerance = HYBRID_TOLERANCE if "hybrid" in name else 1e-4
    assert_agree(graph, run_nnferry(source, graph.feeds), wanted, 1, tolerance)


@pytest.mark.parametrize("name", CASES)
def test_the_rewritten_model_computes_the_same(name, tmp_path):
    graph, source = saved(name, tmp_path)
    result = tmp_path / "result.tflite"
    wanted = by_reference(name, source, graph)
    convert(source, result)
    assert_agree(graph, by_reference(name, result, graph), wanted, 0)
    tolerance = HYBRID_TOLERANCE if "hybrid" in name else 1e-4
    assert_agree(graph, run_tflite(result, graph.feeds), wanted, 1, tolerance)


def rows_in(pattern, expression):
    text = "".join(path.read_text() for path in SOURCES.glob(pattern) if path.stem != "versions")
    return set(re.findall(expression, text)) & set(BUILTINS)


def test_the_cases_reach_every_builtin_that_is_read_or_written(tmp_path):
    read, written = set(), set()
    for name in CASES:
        result = convert(saved(name, tmp_path)[1], tmp_path / "result.tflite", "--no-verify")
        written |= {builtin for builtin, _ in versioned_operators(result)}
    for name in CASES:
        read |= {builtin for builtin, _ in versioned_operators(saved(name, tmp_path)[1])}
    only_in_circle = {name for name, (code, _) in BUILTINS.items() if code < 0}
    rows = rows_in("read/*.c", r'(?:\{"|X\()(\w+)')
    assert len(rows) > 100
    rows = {row for row in rows if not APART.match(row)}
    assert rows - read == only_in_circle & rows_in("read/*.c", r'"(\w+)"')
    untried = rows_in("write/*.c", r"BUILTIN[_(](\w+)") - written - only_in_circle
    assert untried == {"CUSTOM", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"}
