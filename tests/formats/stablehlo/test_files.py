"""The containers, the interface, the flags, and files that must be refused."""

import resource

import numpy as np
import pytest

from support.corpus import scoreboard
from support.measure import assert_close
from support.plugins import PROBE, compile_plugin
from support.program import convert, nnferry, refusal, report, run_nnferry
from support.routes import assert_routes
from support.runtimes import onnx_operators, tflite_operators
from support.stablehlo_files import trial

X = np.linspace(-2, 3, 24, dtype="float32").reshape(2, 3, 4)


def interface(model, side, *flags):
    return {tensor["name"]: tensor["shape"] for tensor in report("inspect", model, *flags)[side]}


@pytest.mark.parametrize("target", ["run", "tflite", "onnx"])
def test_the_corpus(target):
    scoreboard(target, "stablehlo")


def test_it_is_known_by_its_content(files, tmp_path):
    for name in ("cases/lstm.jax", "cases/newest.mlirbc"):
        (tmp_path / "model.bin").write_bytes((files / name).read_bytes())
        assert "(StableHLO)" in nnferry("inspect", tmp_path / "model.bin").stdout


def test_trees_are_flattened_and_an_unused_argument_stays(files, tmp_path):
    inputs, wanted = trial(files / "trees.jax")
    assert list(inputs) == ["batch_image", "batch_more_0", "batch_more_1", "input_3", "scale"]
    assert_routes(files / "trees.jax", inputs, {f"output_{i}": y for i, y in enumerate(wanted)})
    summary = nnferry("convert", files / "trees.jax", "-o", tmp_path / "m.onnx").stdout
    assert "output_2 is result['sum']" in summary


def test_free_sizes_keep_their_names(files):
    assert interface(files / "cases/gelus.jax", "inputs") == {"x": ["b", 9], "y": ["b", 9]}
    assert interface(files / "cases/transformer.jax", "outputs") == {"output": ["b", "n", 11]}


@pytest.mark.parametrize("name", ["transformer", "free_image", "free_scan", "keras_recurrent"])
def test_free_sizes_are_fixed_for_c(name, files, tmp_path):
    model = files / "cases" / f"{name}.jax"
    inputs, wanted = trial(model)
    flags = [f"--shape={key}={','.join(map(str, x.shape))}" for key, x in inputs.items()]
    assert_close(run_nnferry(model, inputs, *flags), wanted)
    assert "verified" in nnferry("convert", model, "-o", tmp_path / "m.c", *flags).stdout


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("cases/reductions.jax", ["--shape=3,9,5"], "was exported as float32[3, 4, 5]"),
        ("cases/gelus.jax", ["--shape=x=2,9", "--shape=y=3,9"], "refuses these sizes"),
        ("cases/free_movement.jax", ["--shape=2,5,4"], "Division had remainder 1 when"),
        ("float8.mlirbc", [], "floats of 8 bits"),
        ("gain.mlirbc", [], "@gain"),
        ("recursion.mlirbc", [], "call themselves"),
    ],
)
def test_refusals(name, flags, cause, files, tmp_path):
    assert cause in refusal(files / name, tmp_path / "m.onnx", *flags)


def test_all_that_is_unsupported_is_listed_at_once(files, tmp_path):
    message = refusal(files / "unsupported.jax", tmp_path / "m.onnx")
    assert "@lapack_spotrf" in message
    assert "@lapack_sgetrf" in message


def test_a_newer_version_of_an_operator(files, tmp_path):
    newer = (files / "cases/newest.mlirbc").read_bytes().replace(b"general_v3", b"general_v9")
    (tmp_path / "m.mlirbc").write_bytes(newer)
    assert "dot_general_v9" in refusal(tmp_path / "m.mlirbc", tmp_path / "m.onnx")


def test_text_is_refused_with_advice(tmp_path):
    (tmp_path / "m.mlir").write_text("module @jit_f attributes {} {\n}\n")
    assert "serialize()" in refusal(tmp_path / "m.mlir", tmp_path / "m.onnx")


def test_functions_that_unfold_without_bounds(files):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    done = nnferry("inspect", files / "explosion.mlirbc", status=1, preexec_fn=cap)
    assert "unfold to too many nodes" in done.stderr


@pytest.mark.parametrize("name", ["cases/scans.jax", "releases/sorts-0.9.0.mlirbc"])
def test_damage_is_never_a_crash(name, files, tmp_path):
    whole, random = (files / name).read_bytes(), np.random.default_rng(0)
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        (tmp_path / "m.jax").write_bytes(damaged)
        assert nnferry("inspect", tmp_path / "m.jax", status=None).returncode in (0, 1)


def test_cuts_reach_into_functions(files, tmp_path):
    model = files / "cases/convolutional.jax"
    inputs, wanted = trial(model)
    middle = "Model/relu/max"
    front = run_nnferry(model, inputs, "--output", middle)
    assert front[middle].shape == (3, 8, 8, 4)
    assert_close(run_nnferry(model, front, "--input", middle), wanted)


def test_a_custom_call_is_defined_or_comes_from_a_plugin(files, tmp_path):
    (tmp_path / "gain.nnf").write_text(
        "nnf 1 input x: float32 input w: float32 input gain: float32\n"
        "a = Multiply(x, w) y = Multiply(a, gain) output y"
    )
    wanted = [X * np.float32([2.5, 5, 7.5, 10])]
    for flag in (
        f"--define=@gain={tmp_path}/gain.nnf",
        f"--plugin={compile_plugin(PROBE, tmp_path)}",
    ):
        assert_close(run_nnferry(files / "gain.mlirbc", {"input_0": X}, flag), wanted)


def test_a_definition_goes_before_a_composites_own(files, tmp_path):
    (tmp_path / "own.nnf").write_text(
        "nnf 1 input x: float32 input factor: float32\n"
        "a = Divide(x, factor) b = Negate(x) output a output b"
    )
    model = files / "cases/composites.jax"
    inputs, wanted = trial(model)
    got = run_nnferry(model, inputs, f"--define=@example.scaled={tmp_path}/own.nnf")
    assert_close(got, [inputs["x"] / np.float32(2.5), -inputs["x"], *wanted[2:]])


@pytest.mark.parametrize("name", ["jax2tf", "keras"])
def test_a_saved_model(name, files):
    assert_routes(files / name, *trial(files / name))


def test_a_saved_model_is_raised(files, tmp_path):
    made = convert(files / "keras", tmp_path / "m.tflite", "--shape", "1,6,5,2")
    assert tflite_operators(made) == ["CONV_2D", "GELU", "FULLY_CONNECTED", "SOFTMAX"]
    made = convert(files / "jax2tf", tmp_path / "m.onnx")
    assert {"Softmax", "ArgMax"} <= set(onnx_operators(made))
    assert "Exp" not in onnx_operators(made)
