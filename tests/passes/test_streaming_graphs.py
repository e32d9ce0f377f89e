"""Random models with state, in each target's runtime against the source's, over many calls."""

import os

import pytest

from support.hardware import stream_micro
from support.measure import assert_close
from support.program import convert, run_nnferry
from support.streaming_graphs import OnnxChain, TfliteChain
from support.streams import MODES, stream_converted, stream_source

SEEDS = range(int(os.environ.get("STREAM_SEEDS", 8)))
pytestmark = [
    pytest.mark.parametrize("seed", SEEDS),
    pytest.mark.parametrize("kind", [TfliteChain, OnnxChain]),
]


@pytest.mark.parametrize("mode", MODES)
def test_targets(kind, seed, mode, tmp_path):
    chain = kind(seed)
    source = chain.save(tmp_path)
    wanted = stream_source(chain, source, mode)
    # A compiler takes long, and only kept state is special to C.
    compiles = mode == "keep" or mode == MODES[1 + seed % 2]
    for ending in [".tflite", ".onnx", ".nnf", ".mlpackage", *[".c"] * compiles]:
        flags = [*chain.flags, "--state", mode]
        got = stream_converted(source, tmp_path / f"m{ending}", chain.calls, *flags)
        assert_close(got, wanted, name=ending)


def test_run(kind, seed, tmp_path):
    chain = kind(seed)
    source = chain.save(tmp_path)
    got = run_nnferry(source, chain.calls, *chain.flags, "--stream")
    assert_close(got, stream_source(chain, source, "keep"))


def test_microcontrollers(kind, seed, tmp_path):
    chain = kind(seed)
    source = chain.save(tmp_path)
    result = convert(source, tmp_path / "m.tflite", *chain.flags, "--profile", "micro")
    assert_close(stream_micro(result, chain.calls), stream_source(chain, source, "keep"))
