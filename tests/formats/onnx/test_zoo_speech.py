"""Published voices, which draw random numbers, against ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

from support.measure import assert_close
from support.program import convert, report
from support.runtimes import run_onnx, run_tflite

pytestmark = pytest.mark.zoo
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# The ferry left at dawn.
PHONEMES = "\u00f0\u0259 f\u02c8\u025b\u0279i l\u02c8\u025bft \u00e6t d\u02c8\u0254\u02d0n."


def with_given_noise(source, target, noises):
    """Each random node becomes the start of a constant, in the shape that it would have drawn."""
    model, make = onnx.load(source), onnx.helper.make_node
    nodes, noises = [], list(noises)
    for node in model.graph.node:
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        name = node.output[0]
        constants = {"all": noises.pop(0), "start": np.zeros(3, np.int64)}
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(array, f"{name}.{key}") for key, array in constants.items()
        )
        nodes += [
            make("Shape", node.input, [f"{name}.end"]),
            make("Slice", [f"{name}.{key}" for key in ("all", "start", "end")], [name]),
        ]
    assert not noises
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    onnx.save(model, target)
    return target


@pytest.fixture(scope="module")
def piper():
    source, settings = (
        Path(hf_hub_download("rhasspy/piper-voices", VOICE + end)) for end in ("", ".json")
    )
    numbers = json.loads(settings.read_text())["phoneme_id_map"]
    ids = np.array([[numbers[sign][0] for sign in "_".join(f"^{PHONEMES}$")]])
    return source, {
        "input": ids,
        "input_lengths": np.array([ids.size]),
        "scales": np.float32([0.667, 1, 0.8]),
    }


def test_piper_matches_onnx_runtime_given_the_same_noise(piper, tmp_path):
    source, inputs = piper
    random = np.random.default_rng(0)
    noises = {
        "noise": random.standard_normal((1, 2, 100), np.float32),
        "noise_1": random.standard_normal((1, 192, 900), np.float32),
    }
    wanted = run_onnx(with_given_noise(source, tmp_path / "fixed.onnx", noises.values()), inputs)
    path = convert(source, tmp_path / "m.tflite", "--noise", "input")
    assert_close(
        run_tflite(path, inputs | noises), wanted, 1e-3
    )  # a wave's phase magnifies rounding


def test_piper_speaks_with_litert_s_own_noise(piper, tmp_path):
    source, inputs = piper
    (got,) = run_tflite(convert(source, tmp_path / "m.tflite"), inputs).values()
    (wanted,) = run_onnx(source, inputs).values()
    assert got.size == pytest.approx(wanted.size, rel=0.3)
    assert got.std() == pytest.approx(wanted.std(), rel=0.5)


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_kokoro_converts(ending, tmp_path):
    source = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    said = report("convert", source, "-o", tmp_path / f"m.{ending}")
    assert said["verification"]["status"] in ("passed", "rounding")
