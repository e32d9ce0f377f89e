"""Keras to TFLite."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench.tables import Table, duration, megabytes, ratio
from bench.timing import ROUNDS, SLOW_ROUNDS, Command, time_calls, time_commands
from support.keras_applications import application
from support.measure import error
from support.program import PROGRAM
from support.runtimes import load_tflite, tflite_operators

MODELS = ("ResNet50", "MobileNetV2")
PEER = """
import sys, keras, tensorflow
converter = tensorflow.lite.TFLiteConverter.from_keras_model(keras.saving.load_model(sys.argv[1]))
with open(sys.argv[2], "wb") as file:
    file.write(converter.convert())
"""


def prepare(path: Path, image: np.ndarray, wanted: np.ndarray) -> tuple[Callable[[], object], str]:
    """A call that runs the file in LiteRT, and a description of the file."""
    model = load_tflite(path)
    model.allocate_tensors()
    model.set_tensor(model.get_input_details()[0]["index"], image)
    model.invoke()
    found = error(model.get_tensor(model.get_output_details()[0]["index"]), wanted)
    return model.invoke, f"{len(tflite_operators(path))}, {found:.0e}"


def run() -> Iterator[Table]:
    costs = Table(
        "Whole commands on a `.keras` file with random weights, in the page cache: the median of "
        f"{ROUNDS} runs in turns, and of {SLOW_ROUNDS} for TFLiteConverter, which includes "
        "starting TensorFlow and loading the model. Memory is the resident peak, the mapped input "
        "included.",
        [
            *("Model", "`--no-verify`", "verified", "TFLiteConverter", "speed-up, `--no-verify`"),
            *("memory, `--no-verify`", "memory, TFLiteConverter"),
        ],
    )
    facts = "operators, error"
    results = Table(
        "The results in LiteRT, on one thread. The error is against Keras.",
        ["Model", "nnferry", facts, "TFLiteConverter", facts, "nnferry / TFLiteConverter"],
    )
    for name in MODELS:
        model = application(name)
        source, (image,) = model.saved(".keras"), model.inputs.values()
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder, "ours.tflite"), Path(folder, "theirs.tflite")
            words = [PROGRAM, "convert", source, "-o", ours]
            commands = {
                "unverified": Command([*words, "--no-verify"], ours),
                "verified": Command(words, ours),
                "peer": Command([sys.executable, "-c", PEER, source, theirs], theirs, SLOW_ROUNDS),
            }
            unverified, verified, peer = time_commands(commands).values()
            prepared = {
                path.stem: prepare(path, image, model.outputs[0]) for path in (ours, theirs)
            }
            seconds = time_calls({rival: call for rival, (call, _) in prepared.items()})
        costs.add(
            name,
            *(duration(cost.seconds) for cost in (unverified, verified, peer)),
            ratio(peer.seconds, unverified.seconds),
            *(megabytes(cost.peak_bytes) for cost in (unverified, peer)),
        )
        cells = [cell for key in prepared for cell in (duration(seconds[key]), prepared[key][1])]
        results.add(name, *cells, ratio(seconds["ours"], seconds["theirs"]))
    yield from (costs, results)
