"""Buffers and inputs that change, against PyTorch."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from support.measure import assert_close
from support.program import refusal, report
from support.runtimes import tflite_operators
from support.streams import stream_converted

pytestmark = pytest.mark.frameworks

X = np.random.default_rng(0).standard_normal((12, 2, 3), np.float32)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("past", torch.linspace(-1, 1, 15).reshape(5, 3))
        self.register_buffer("count", torch.zeros(1, dtype=torch.int32), persistent=False)
        self.register_buffer("unread", torch.zeros(3))

    def forward(self, x):
        self.past.copy_(torch.cat([self.past[2:], x]))
        self.past[0].mul_(0.5)
        self.count += 1
        self.unread += x[0]
        return self.past.sum(0) / self.count


def exported(module, path, *inputs, decomposed=False):
    program = torch.export.export(copy.deepcopy(module), inputs)
    torch.export.save(program.run_decompositions() if decomposed else program, path)
    return path


@pytest.mark.parametrize("decomposed", [False, True])
def test_buffers(decomposed, tmp_path):
    module = Remembering()
    source = exported(module, tmp_path / "m.pt2", torch.ones(2, 3), decomposed=decomposed)
    wanted = np.stack([module(torch.tensor(x)) for x in X])
    assert [piece["name"] for piece in report("inspect", source)["state"]] == ["past", "count"]
    for ending in (".tflite", ".onnx", ".c"):
        assert_close(stream_converted(source, tmp_path / f"m{ending}", {"x": X}), [wanted])


@pytest.mark.parametrize("decomposed", [False, True])
def test_an_input_that_changes_in_place(decomposed, tmp_path):
    class Total(nn.Module):
        def forward(self, x, total):
            return total.add_(x) * 2

    inputs = torch.ones(2, 3), torch.ones(2, 3)
    source = exported(Total(), tmp_path / "m.pt2", *inputs, decomposed=decomposed)
    got = stream_converted(source, tmp_path / "m.tflite", {"x": X}, "--carry", "total")
    assert_close(got, [np.cumsum(X, 0) * 2])
    assert "doesn't change its input 'x'" in refusal(source, tmp_path / "m.c", "--carry", "x")


def test_the_static_cache_of_transformers(tmp_path):
    from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    sizes = {"hidden_size": 16, "intermediate_size": 24, "vocab_size": 30, "num_hidden_layers": 2}
    torch.manual_seed(0)
    config = LlamaConfig(
        **sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.5
    )
    model = LlamaForCausalLM(config).eval().requires_grad_(False)
    cache = {"batch_size": 1, "max_cache_len": 12}
    model.generation_config = GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config=cache
    )
    tokens = torch.randint(30, (1, 10))
    example = {"input_ids": tokens[:, :1].clone(), "cache_position": torch.tensor([0])}
    program = torch.export.export(TorchExportableModuleWithStaticCache(model), (), example)
    torch.export.save(program, tmp_path / "m.pt2")
    wanted = model(tokens, use_cache=False).logits.numpy().reshape(10, 1, 1, 30)
    calls = {"ids": tokens.numpy().reshape(10, 1, 1), "positions": np.arange(10)[:, None]}
    for ending in (".tflite", ".onnx", ".c"):
        assert_close(stream_converted(tmp_path / "m.pt2", tmp_path / f"m{ending}", calls), [wanted])
    assert tflite_operators(tmp_path / "m.tflite").count("DYNAMIC_UPDATE_SLICE") == 4
