"""State and signatures, as the commands show, check, quantize and refuse them."""

import numpy as np
import pytest

from support.corpus import corpus
from support.generated_c import macros
from support.hardware import stream_micro
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import ROOT, convert, nnferry, refusal, report, run_nnferry
from support.runtimes import load_tflite, tflite_operators
from support.streaming_graphs import OnnxChain
from support.streams import carried, stream_converted, stream_source, tflite_step
from support.tflite_models import TfliteGraph, versioned_operators

# The window is so long that no output shows, within the check's calls, what enters it.
DELAY = """nnf 2
input x: float32[1, 4]
state past: float32[50, 4] = {initial}
oldest = Slice(past, starts=[0, 0], shape=[1, 4], steps=[1, 1])
y = Add(x, oldest)
entering = {entering}(x)
rest = Slice(past, starts=[1, 0], shape=[49, 4], steps=[1, 1])
next = Concat(rest, entering, axis=0)
output y
update past = next
"""


def delay(path, last=0, entering="Tanh"):
    path.write_text(DELAY.format(initial=[0] * 199 + [last], entering=entering))
    return path


@pytest.mark.parametrize("ending", [".tflite", ".onnx", ".nnf"])
@pytest.mark.parametrize(
    ("fault", "layer"), [({"last": 1}, "rest"), ({"entering": "Sin"}, "entering")]
)
def test_the_check_finds_a_fault_that_only_the_state_shows(fault, layer, ending, tmp_path):
    source = delay(tmp_path / "source.nnf")
    nnferry("verify", source, convert(source, tmp_path / f"sound{ending}"))
    broken = convert(delay(tmp_path / "broken.nnf", **fault), tmp_path / f"m{ending}")
    assert f"from '{layer}'" in nnferry("verify", source, broken, status=3).stderr


def test_the_check_finds_state_that_is_lost(tmp_path):
    source = OnnxChain(3).save(tmp_path)
    flags = OnnxChain(3).flags
    forgetful = convert(source, tmp_path / "m.tflite", *flags, "--state", "reset")
    assert "call 2" in nnferry("verify", source, forgetful, *flags, status=3).stderr


def test_explicit_state_is_listed_with_its_file(tmp_path):
    found = report("convert", delay(tmp_path / "source.nnf", last=3), "-o", tmp_path / "m.onnx")
    piece = {"name": "past", "dtype": "float32", "shape": [50, 4]}
    assert found["state"] == [piece | {"input": "past", "output": "past_next"}]
    assert found["state_file"] == str(tmp_path / "m.state.npz")
    assert np.load(found["state_file"])["past"][-1, -1] == 3
    kept = report("convert", tmp_path / "source.nnf", "-o", tmp_path / "m.tflite")
    assert kept["state"] == [piece] and "state_file" not in kept


@pytest.mark.parametrize(
    ("carry", "status", "words"),
    [
        ("past=grown", 1, "'past' is [2] before a call and [4] after it"),
        ("past=other", 1, "no output"),
        ("nothing=grown", 1, "no input"),
        ("past", 1, "--carry past=OUTPUT"),
        ("past=", 2, "INPUT=OUTPUT"),
    ],
)
def test_what_cannot_be_carried(carry, status, words, tmp_path):
    source = tmp_path / "m.nnf"
    source.write_text(
        "nnf 1 input x: float32[2] input past: float32[2] grown = Concat(past, x, axis=0) "
        "y = Add(x, past) output y output grown"
    )
    assert words in refusal(source, tmp_path / "m.tflite", "--carry", carry, status=status)


@pytest.mark.parametrize("element", ["float32", "int32", "int16", "uint8"])
def test_core_ml_keeps_every_bit(element, tmp_path):
    source = tmp_path / "m.nnf"
    source.write_text(
        f"nnf 2 input x: {element}[500] state s: {element}[500] = 0 output s as y update s = x"
    )
    bits = np.random.default_rng(0).integers(0, 256, (3, 2000), np.uint8)
    calls = bits.view(element)[:, :500].copy()
    if element == "float32":
        calls[0, :4] = np.inf, -np.inf, 0, np.finfo(np.float32).max
    got = run_nnferry(convert(source, tmp_path / "m.mlpackage"), {"x": calls}, "--stream")["y"]
    np.testing.assert_array_equal(got[1:], calls[:-1])


def test_a_window_takes_little_more_memory_than_it_holds(tmp_path):
    found = macros(convert(delay(tmp_path / "source.nnf"), tmp_path / "m.c"))
    assert 800 <= int(found["STATE_BYTES"]) <= 1100
    assert int(found["WORKSPACE_BYTES"]) <= 128


@pytest.mark.parametrize("ending", [".tflite", ".onnx", ".c"])
def test_calibration_follows_the_calls(ending, tmp_path):
    """The total reaches 20, which no single call shows."""
    source = tmp_path / "m.nnf"
    source.write_text(
        "nnf 2 input x: float32[1, 4] state total: float32[1, 4] = 0 "
        "constant w: float32[2, 4] = [1, 0.5, 0, -1, 0.25, 1, 1, 0] "
        "sum = Add(total, x) y = Dense(sum, w) output y update total = sum"
    )
    sequences = np.random.default_rng(0).random((6, 40, 1, 4), np.float32)
    np.save(tmp_path / "samples.npy", sequences)
    flags = ["--quantize", "int8", "--calibrate", tmp_path / "samples.npy"]
    got = stream_converted(source, tmp_path / f"m{ending}", {"x": sequences[0]}, *flags)
    assert_close(got, [run_nnferry(source, {"x": sequences[0]}, "--stream")["y"]], 0.02)


@pytest.mark.parametrize(("ending", "mode"), [(".tflite", "int8"), (".onnx", "fp16")])
def test_a_running_average_still_moves_when_quantized(ending, mode, tmp_path):
    source = tmp_path / "m.nnf"
    source.write_text(
        "nnf 2 input x: float32[1, 4] state mean: float32[1, 4] = 1 "
        "constant old: float32[] = 0.9998 constant new: float32[] = 0.0002 "
        "kept = Multiply(mean, old) added = Multiply(x, new) y = Add(kept, added) "
        "output y update mean = y"
    )
    x = np.random.default_rng(0).random((2000, 1, 4), np.float32)
    np.save(tmp_path / "samples.npy", x)
    flags = ["--quantize", mode, "--calibrate", tmp_path / "samples.npy"]
    got = stream_converted(source, tmp_path / f"m{ending}", {"x": x}, *flags)
    assert_close(got, [run_nnferry(source, {"x": x}, "--stream")["y"]], 0.01)


def test_pieces_are_compared_whatever_they_are_called(tmp_path):
    source, other = delay(tmp_path / "a.nnf"), delay(tmp_path / "b.nnf", entering="Sin")
    other.write_text(other.read_text().replace("past", "history"))
    nnferry("verify", source, other, status=3)


def test_core_ml_renames_a_piece_of_float16(tmp_path):
    source = tmp_path / "m.nnf"
    source.write_text(
        'nnf 2 input x: float16[1, 4] state "a/h": float16[1, 4] = 0 '
        'y = Add(x, "a/h") h = Tanh(y) output y update "a/h" = h'
    )
    summary = report("convert", source, "-o", tmp_path / "m.mlpackage")
    assert summary["verification"]["status"] == "passed"


def test_a_counter_of_64_bits_is_narrowed_for_a_microcontroller(tmp_path):
    source = tmp_path / "m.nnf"
    source.write_text(
        "nnf 2 input x: float32[1] state count: int64[1] = 3 constant one: int64[] = 1 "
        "next = Add(count, one) real = Cast(next, element=float32) y = Add(x, real) "
        "output y update count = next"
    )
    result = convert(source, tmp_path / "m.tflite", "--profile", "micro", "--narrow")
    got = stream_micro(result, {"x": np.zeros((3, 1), np.float32)})
    assert_close(got, [np.float32([[4], [5], [6]])], 0)


@pytest.mark.parametrize("seed", [0, 1])
def test_quantized_windows_hold_integers(seed, tmp_path):
    chain = OnnxChain(seed)
    source = chain.save(tmp_path)
    np.save(tmp_path / "samples.npy", chain.calls["x"])
    flags = [*chain.flags, "--quantize", "int8", "--calibrate", tmp_path / "samples.npy"]
    got = stream_converted(source, tmp_path / "m.tflite", chain.calls, *flags)
    assert_close(got, stream_source(chain, source, "keep"), 0.1)
    assert report("inspect", tmp_path / "m.tflite")["state"][0]["dtype"] == "int8"


def test_a_loop_stays_a_loop_on_a_microcontroller(tmp_path):
    graph = OnnxGraph()
    y = graph.GRU(
        graph.input(49, 1, 10), graph.weight(1, 24, 10), graph.weight(1, 24, 8), hidden_size=8
    )
    source = graph.save(tmp_path / "m.onnx", y)
    result = convert(source, tmp_path / "m.tflite", "--profile", "micro")
    assert "WHILE" in tflite_operators(result) and len(versioned_operators(result)) < 40
    assert result.stat().st_size < 10_000
    calls = {"x": np.stack([graph.feeds["x"]] * 2)}
    assert_close(stream_micro(result, calls), stream_converted(source, tmp_path / "n.onnx", calls))


def test_a_published_wake_word_gives_the_same_bytes_on_a_microcontroller(tmp_path):
    source = tmp_path / "source.tflite"
    source.write_bytes(corpus("../cases/state/wake-word-vad/vad.tflite").read_bytes())
    result = convert(source, tmp_path / "m.tflite", "--profile", "micro")
    random = np.random.default_rng(0)
    frames, bands = np.arange(3000).reshape(-1, 1, 3, 1), np.arange(40)
    formants = np.sin(bands / 2 + 3 * np.sin(frames / 11)) * 60 + random.normal(
        0, 9, (1000, 1, 3, 40)
    )
    syllables = np.where(np.sin(frames / 5) > -0.5, formants + 20, -128)
    calls = {"x": np.int8(np.clip(syllables, -128, 127))}
    wanted = stream_micro(source, calls)
    assert len(np.unique(*wanted.values())) > 10
    assert_close(stream_micro(result, calls), wanted)


def two_signatures(path):
    """Both have the same weights and variable, and only `step` assigns it."""
    step = TfliteGraph()
    look, weights = TfliteGraph(outer=step), step.numbers((64, 64), "float32") / 8
    results = []
    for graph, key in ((step, "step"), (look, "look")):
        memory = graph.resource("memory", np.ones((1, 64), np.float32))
        x = graph.ADD(graph.input(1, 64), graph.read(memory))
        y = graph.TANH(graph.FULLY_CONNECTED(x, weights, None))
        if graph is step:
            graph.assign(memory, y)
        results.append(y)
        graph.finish(y)
        graph.sign(key, ["given"], [key + "ed"])
    return step.save(path, results[0])


def test_signatures_share_weights_and_state(tmp_path):
    source = two_signatures(tmp_path / "source.tflite")
    package = convert(source, tmp_path / "m.mlpackage")
    assert next(package.rglob("weight.bin")).stat().st_size < 20_000
    found = report("convert", source, "-o", tmp_path / "m.tflite")
    assert [each["verification"]["status"] for each in found["signatures"]] == ["passed"] * 2
    assert found["bytes"] < 20_000
    back = convert(package, tmp_path / "back.tflite")
    models = [load_tflite(path, True) for path in (source, tmp_path / "m.tflite", back)]
    x = np.linspace(-1, 1, 64, dtype=np.float32)[None]
    for key in ("look", "step", "look", "look", "step", "step"):
        runners = [model.get_signature_runner(key) for model in models]
        wanted, *others = (run(**dict.fromkeys(run.get_input_details(), x)) for run in runners)
        assert_close(others[0], wanted)
        assert_close(others[1], list(wanted.values()))


def test_verify_takes_every_signature(tmp_path):
    source = two_signatures(tmp_path / "source.tflite")
    found = report("verify", source, convert(source, tmp_path / "m.tflite"))
    assert [each["name"] for each in found["signatures"]] == ["step", "look"]


@pytest.mark.parametrize("kind", ["float", "int8"])
def test_fused_layers_in_version_1_of_the_text_form(kind, tmp_path):
    """The release wrote these from TFLite files. LiteRT made the outputs from those."""
    source = ROOT / "tests" / "data" / f"version1-lstm-{kind}.nnf"
    with np.load(ROOT / "tests" / "data" / "version1-lstm.npz") as archive:
        calls, wanted = {"x": archive[f"{kind} x"]}, archive[f"{kind} y"]
    result = convert(source, tmp_path / "m.tflite")
    assert tflite_operators(result) == ["UNIDIRECTIONAL_SEQUENCE_LSTM"]
    assert_close(carried(tflite_step(result, True), calls, []), [wanted])
