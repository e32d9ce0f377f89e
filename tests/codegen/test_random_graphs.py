"""Random graphs as generated code, under the sanitizers, judged by ONNX Runtime on the source.

Many go into one model, since compiling is what costs. NNFERRY_SEEDS=first:end tries other seeds.
"""

import os

import onnx
import pytest

from support.generated_c import run_c
from support.measure import assert_close
from support.program import convert
from support.random_graphs import RandomGraph
from support.runtimes import run_onnx

SEEDS = range(*map(int, os.environ.get("NNFERRY_SEEDS", "0:30").split(":")))
TOGETHER = 30


@pytest.mark.parametrize("first", SEEDS[::TOGETHER])
@pytest.mark.parametrize("kind", ["equal", "unequal"])
def test_numbers_survive_in_a_workspace_of_the_stated_size(tmp_path, kind, first):
    source, model, inputs = tmp_path / "m.onnx", onnx.ModelProto(), {}
    for seed in range(first, first + TOGETHER):
        graph = RandomGraph(seed, kind)
        part = onnx.compose.add_prefix(onnx.load(graph.save(source)), f"seed{seed}_")
        del model.opset_import[:]
        model.MergeFrom(part)
        inputs[f"seed{seed}_x"] = graph.feeds[0]["x"]
    onnx.save(model, source)
    assert_close(run_c(convert(source, tmp_path / "m.c"), inputs), run_onnx(source, inputs))
