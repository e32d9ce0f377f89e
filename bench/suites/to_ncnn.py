"""PyTorch to ncnn."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.tables import Table, duration, ratio
from bench.timing import ROUNDS, Command, run_once
from support.environments import python_of
from support.measure import error
from support.ncnn_runtime import layer_types
from support.program import convert
from support.vision_models import MODELS, build, example_input, export

CALLS = 15 * ROUNDS


def measure(name: str, folder: Path) -> list[str]:
    import torch

    model, image = build(name), example_input()
    wanted = export(model, image, "pt2", folder / "source.pt2")
    torch.jit.trace(model, torch.from_numpy(image)).save(folder / "peer.pt")
    np.save(folder / "image.npy", image[0])
    files = [folder / "ours.param", folder / "peer.ncnn.param"]
    pnnx = python_of("pnnx").with_name("pnnx")
    flags = [f"inputshape=[{','.join(map(str, image.shape))}]", "fp16=0"]
    convert(folder / "source.pt2", files[0])
    run_once(Command([pnnx, "peer.pt", *flags], folder=folder))
    if any("." in kind for kind in layer_types(files[1])):  # operators that ncnn doesn't have
        export(model, image, "torchscript", folder / "peer.onnx")
        run_once(Command([pnnx, "peer.onnx", *flags], folder=folder))
        name += ", pnnx from ONNX"
    timer = [python_of("ncnn"), "-m", "bench.ncnn_timer", folder / "image.npy", str(CALLS), *files]
    printed = subprocess.run(list(map(str, timer)), check=True, stdout=subprocess.PIPE).stdout
    seconds = list(json.loads(printed).values())
    cells = []
    for file, call in zip(files, seconds, strict=True):
        layers = [kind for kind in layer_types(file) if kind != "Split"]
        found = error(np.load(file.with_suffix(".npy")), wanted[0])
        cells += [duration(call), f"{len(layers)}, {found:.0e}"]
    return [name, *cells, ratio(*seconds)]


def run() -> Iterator[Table]:
    facts = "layers, error"
    table = Table(
        f"The results in ncnn with its default options, on one thread and in turns: the median of "
        f"{CALLS} calls. nnferry converts a `.pt2` file, and pnnx converts "
        "a traced one, or an ONNX file if that result does not load. The weights are seeded, "
        "and both store them as float32. Splits are not counted, and the error is against "
        "PyTorch.",
        ["Model", "nnferry", facts, "pnnx", facts, "nnferry / pnnx"],
    )
    for name in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            table.add(*measure(name, Path(folder)))
    yield table
