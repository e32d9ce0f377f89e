"""Written Python keeps its state, and `reset` starts it anew."""

import pytest

from support.measure import assert_close
from support.streaming_graphs import OnnxChain, TfliteChain
from support.streams import MODES, stream_converted, stream_source
from support.written_python import FRAMEWORKS

pytestmark = pytest.mark.frameworks

CHAINS = [(kind, seed) for kind in (TfliteChain, OnnxChain) for seed in range(len(kind.BLOCKS))]


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(("kind", "seed"), CHAINS)
def test_random_models(kind, seed, framework, tmp_path):
    chain = kind(seed)
    chain.calls = {"x": chain.calls["x"][:12]}
    source = chain.save(tmp_path)
    for mode in ("keep", MODES[1 + seed % 2]):
        flags = [*chain.flags, "--state", mode, "--to", framework]
        got = stream_converted(source, tmp_path / f"{mode}.py", chain.calls, *flags)
        assert_close(got, stream_source(chain, source, mode))
