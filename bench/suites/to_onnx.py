"""TFLite to ONNX, and ONNX to ONNX."""

import contextlib
import importlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

from bench.tables import Table, duration, megabytes, ratio
from bench.timing import ROUNDS, SLOW_ROUNDS, Command, time_calls, time_commands
from support.environments import CACHE, python_of
from support.measure import error
from support.program import PROGRAM
from support.runtimes import onnx_operators, run_onnx, run_tflite
from support.vision_models import EXPORTERS, MODELS, example_input, exported


def tflite_resnet() -> Path:
    """Keras's ResNet-50 with seeded weights, from TensorFlow's own converter."""
    path = CACHE / "models" / "keras-resnet50.tflite"
    if path.exists():
        return path
    import keras

    lite = importlib.import_module("tensorflow").lite
    keras.utils.set_random_seed(0)
    image = keras.Input((224, 224, 3), batch_size=1, name="input")
    model = keras.applications.ResNet50(
        weights=None, input_tensor=image, classifier_activation=None
    )
    random = np.random.default_rng(0)
    for weight in model.weights:  # equal vectors would be stored only once
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign(random.uniform(0.3, 0.7, weight.shape))
    with contextlib.redirect_stdout(sys.stderr):
        content = lite.TFLiteConverter.from_keras_model(model).convert()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".draft").write_bytes(content)
    return path.with_suffix(".draft").rename(path)


def prepare(path: Path, source: Path) -> tuple[Callable[[], object], float]:
    """A call that runs the file in ONNX Runtime, and its error against LiteRT on the source."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: example_input().transpose(0, 2, 3, 1).copy()}
    (wanted,) = run_tflite(source, inputs).values()
    return lambda: session.run(None, inputs), error(session.run(None, inputs)[0], wanted)


def from_tflite(folder: Path) -> Iterator[Table]:
    source, copy = tflite_resnet(), folder / "copy"
    files = {"nnferry": folder / "m.onnx", "tf2onnx": folder / "peer.onnx"}
    ours = [PROGRAM, "convert", source, "-o", files["nnferry"]]
    peer = [python_of("onnx_peers"), "-m", "tf2onnx.convert", "--tflite", source]
    costs = time_commands(
        {
            "`cp`": Command(["cp", "--reflink=never", source, copy], copy),
            "nnferry `--no-verify`": Command([*ours, "--no-verify"], files["nnferry"]),
            "nnferry, verified": Command(ours, files["nnferry"]),
            "tf2onnx": Command(
                [*peer, "--output", files["tf2onnx"]], files["tf2onnx"], SLOW_ROUNDS
            ),
        }
    )
    times = Table(
        f"Keras's ResNet-50 with random weights, a TFLite file of "
        f"{megabytes(source.stat().st_size)}, to ONNX. Whole commands, with files in the page "
        f"cache: the median of {ROUNDS} runs in turns, and of {SLOW_ROUNDS} for tf2onnx.",
        ["Command", "time", "against `cp`", "peak memory"],
    )
    for name, cost in costs.items():
        against = ratio(cost.seconds, costs["`cp`"].seconds)
        times.add(name, duration(cost.seconds), against, megabytes(cost.peak_bytes))
    yield times

    results = Table(
        "The results in ONNX Runtime, on one thread. The error is against LiteRT.",
        ["Made by", "time", "against tf2onnx's", "nodes", "transposes", "error"],
    )
    prepared = {name: prepare(path, source) for name, path in files.items()}
    seconds = time_calls({name: call for name, (call, _) in prepared.items()})
    for name, path in files.items():
        nodes = onnx_operators(path)
        speed = duration(seconds[name]), ratio(seconds[name], seconds["tf2onnx"])
        results.add(name, *speed, len(nodes), nodes.count("Transpose"), f"{prepared[name][1]:.0e}")
    yield results


def from_onnx(folder: Path) -> Table:
    table = Table(
        "ONNX to ONNX, with both programs' defaults and without verifying. The error is that of "
        "nnferry's result against PyTorch.",
        ["Model", "nodes", "after nnferry", "after onnxslim", "nnferry", "onnxslim", "error"],
    )
    ours, peer = folder / "m.onnx", folder / "peer.onnx"
    onnxslim = python_of("onnx_peers").with_name("onnxslim")
    for model in MODELS:
        for exporter in EXPORTERS:
            source = exported(model, exporter)
            commands = {
                "nnferry": Command([PROGRAM, "convert", source, "-o", ours, "--no-verify"], ours),
                "onnxslim": Command([onnxslim, source, peer], peer, SLOW_ROUNDS),
            }
            costs = time_commands(commands)
            with np.load(source.with_suffix(".npz")) as stored:
                got = run_onnx(ours, {"input": stored["input"]})["output"]
                found = error(got, stored["output"])
            table.add(
                f"{model}, {exporter}",
                *(len(onnx_operators(path)) for path in (source, ours, peer)),
                *(duration(cost.seconds) for cost in costs.values()),
                f"{found:.0e}",
            )
    return table


def run() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        yield from from_tflite(Path(folder))
        yield from_onnx(Path(folder))
