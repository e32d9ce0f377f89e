"""States and functions, judged by coremltools and PyTorch."""

import coremltools as ct
import numpy as np
import pytest
import torch
from torch import nn

from support.coreml_packages import assert_type_checks, operation_names
from support.measure import assert_close
from support.program import convert, report, run_nnferry
from support.streaming_graphs import OnnxChain, TfliteChain
from support.streams import stream_converted

pytestmark = pytest.mark.frameworks

IOS18 = {"minimum_deployment_target": ct.target.iOS18, "skip_model_load": True}
X = np.random.default_rng(0).standard_normal((8, 2, 3), np.float32)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(2, 4, 3))

    def forward(self, x):
        self.cache[1, 1:3] = x + self.cache[0, :2]
        self.cache[0] = self.cache[1].flip(0) * 0.5
        return self.cache.sum(0)


def package_of(module, path, **options):
    traced = torch.jit.trace(module.eval(), torch.zeros(2, 3))
    ct.convert(traced, inputs=[ct.TensorType("x", (2, 3))], **IOS18, **options).save(str(path))
    return path


def test_their_states(tmp_path):
    states = [ct.StateType(ct.TensorType(shape=(2, 4, 3)), "cache")]
    source = package_of(Remembering(), tmp_path / "m.mlpackage", states=states)
    assert {"read_state", "write_state", "slice_update"} <= operation_names(source)
    module = Remembering()
    wanted = np.stack([module(torch.tensor(x)) for x in X])
    assert_close(stream_converted(source, tmp_path / "m.tflite", {"x": X}), [wanted])


def test_their_functions(tmp_path):
    functions = ct.utils.MultiFunctionDescriptor()
    for name, module in (("bounded", nn.Tanh()), ("positive", nn.ReLU())):
        functions.add_function(
            str(package_of(module, tmp_path / f"{name}.mlpackage")), "main", name
        )
    functions.default_function_name = "positive"
    ct.utils.save_multifunction(functions, str(source := tmp_path / "both.mlpackage"))
    names = [each["name"] for each in report("inspect", source)["signatures"]]
    assert names == ["positive", "bounded"]
    assert_close(run_nnferry(source, {"x": X[0]}), [np.maximum(X[0], 0)])
    assert_close(run_nnferry(source, {"x": X[0]}, "--signature", "bounded"), [np.tanh(X[0])])


@pytest.mark.parametrize("kind", [TfliteChain, OnnxChain])
@pytest.mark.parametrize("seed", range(8))
def test_our_states_are_well_typed(kind, seed, tmp_path):
    chain = kind(seed)
    result = convert(chain.save(tmp_path), tmp_path / "m.mlpackage", *chain.flags)
    assert_type_checks(result)
    assert ct.utils.load_spec(str(result)).description.state
