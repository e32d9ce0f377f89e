"""Published decoders with their own weights against transformers."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.language_models import converted_decoder, logits_of, published, stepped_logits
from support.measure import assert_close

pytestmark = pytest.mark.zoo

TEXT = (
    "The ferry left the harbour at dawn, carrying two lorries, a flock of sheep and a teacher who "
    "had missed the last boat of the evening before. By noon the island was in sight."
)


@pytest.mark.parametrize("ending", ["tflite", "onnx", "c"])
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_a_published_decoder_generates_as_in_transformers(name, ending, tmp_path):
    folder, prefill = published(name), 12
    tokens = AutoTokenizer.from_pretrained(folder).encode(TEXT)[: prefill + 20]
    wanted = logits_of(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), tokens)
    path = tmp_path / f"m.{ending}"
    model = converted_decoder(folder, path, prefill, compiler="cc -O2 -march=native")
    assert_close(stepped_logits(model, tokens), wanted[prefill - 1 :])
