"""Holding a text encoder under --profile gpu, in LiteRT's GPU accelerator, against transformers."""

import numpy as np
import torch

from support.hardware import check_gpu
from support.measure import assert_close
from support.program import report
from support.pytorch_programs import as_module, export, reference
from support.runtimes import run_on_gpu


def assert_runs_on_gpu(model, folder, capfd):
    """Only a large table's lookup may be left to the CPU, and the summary then says so."""
    vocabulary = model.config.vocab_size
    tokens = torch.from_numpy(np.random.default_rng(0).integers(3, vocabulary, (1, 12), np.int32))
    inputs = {"tokens": tokens, "mask": (torch.arange(12) < 9).int()[None]}
    module = as_module(
        {"hidden": lambda tokens, mask: model(tokens, attention_mask=mask).last_hidden_state}
    )
    module.layers.append(model.eval())
    path = folder / "m.tflite"
    said = report(
        "convert", export(module, inputs, folder / "m.pt2"), "-o", path, "--profile", "gpu"
    )
    needs_cpu = vocabulary > 1024
    assert sum("on the CPU" in notice for notice in said["notices"]) == needs_cpu
    given, wanted = reference(module, inputs)
    assert_close(run_on_gpu(path, given, allows_cpu=needs_cpu), wanted)
    if needs_cpu:
        assert "the remaining 1 operations will run on the CPU" in capfd.readouterr().err
    else:
        check_gpu(path)
