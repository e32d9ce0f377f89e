"""Tiny text encoders on the GPU accelerator."""

import pytest
import torch
import transformers

from support.measure import assert_close
from support.program import convert
from support.pytorch_programs import as_module, export, layer, reference
from support.runtimes import run_on_gpu
from support.text_on_gpu import assert_runs_on_gpu

pytestmark = pytest.mark.frameworks
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 40,
}


@pytest.mark.parametrize("vocabulary", [100, 5000])
@pytest.mark.parametrize("family", ["Bert", "Roberta", "DistilBert", "Albert", "MPNet", "Electra"])
def test_an_encoder(family, vocabulary, tmp_path, capfd):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(vocab_size=vocabulary, **SIZES)
    assert_runs_on_gpu(transformers.AutoModel.from_config(config), tmp_path, capfd)


def test_int64_tokens_are_looked_up_on_the_cpu_even_in_a_small_table(tmp_path):
    network = layer(torch.nn.Sequential(torch.nn.Embedding(50, 8), torch.nn.Linear(8, 4)), "x")
    module, inputs = as_module({"y": network}), {"x": torch.tensor([[0, 49, 7]])}
    source, (given, wanted) = export(module, inputs, tmp_path / "m.pt2"), reference(module, inputs)
    path = convert(source, tmp_path / "m.tflite", "--profile", "gpu")
    assert_close(run_on_gpu(path, given, allows_cpu=True), wanted)
