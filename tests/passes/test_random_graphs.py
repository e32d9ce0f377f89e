"""Random graphs through each route, judged by ONNX Runtime on the source.

NNFERRY_SEEDS=first:end tries other seeds.
"""

import os

import pytest

from support.measure import assert_close
from support.program import convert
from support.random_graphs import KINDS, RandomGraph
from support.runtimes import run_file, run_onnx

SEEDS = range(*map(int, os.environ.get("NNFERRY_SEEDS", "0:60").split(":")))
# Each file, and the one that it is made of.
ROUTES = {
    "m.tflite": "source.onnx",
    "m.onnx": "source.onnx",
    "m.circle": "source.onnx",
    "back.onnx": "m.tflite",
    "back.tflite": "m.circle",
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_route_keeps_the_numbers(tmp_path, kind, seed):
    graph = RandomGraph(seed, kind)
    source = graph.save(tmp_path / "source.onnx")
    wanted = [run_onnx(source, feeds) for feeds in graph.feeds]
    for name, parent in ROUTES.items():
        flags = ("--threads", 1, "--dump-passes", tmp_path / f"{name}.txt")
        path = convert(tmp_path / parent, tmp_path / name, *flags)
        for feeds, outputs in zip(graph.feeds, wanted, strict=True):
            assert_close(run_file(path, feeds), outputs)
