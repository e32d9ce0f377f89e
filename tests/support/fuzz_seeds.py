"""A pytest plugin that keeps every small model which a test gives to nnferry, as a fuzz input.

pytest -p support.fuzz_seeds tests/formats/caffe      fills build/fuzz/inputs/caffe
"""

import hashlib
import itertools
import re
import sys
import zipfile
from pathlib import Path

from support.bundles import bundle
from support.program import PROGRAM, ROOT

SEEDS = ROOT / "build" / "fuzz" / "inputs"
MOST_BYTES = 60_000
# For each reader, the endings of a model's own file and then of those that go with it.
READERS = {
    "onnx": (".onnx", ".data"),
    "tflite": (".tflite .circle MANIFEST", ""),
    "tensorflow": (".pb .pbtxt .meta", ".index .data-00000-of-00001"),
    "coreml": (".mlmodel Manifest.json", ""),
    "mxnet": ("-symbol.json", ".params"),
    "paddle": (".pdmodel __model__ m.json inference.json", ".pdiparams __params__"),
    "pytorch": (".pt2", ""),
    "torchscript": (".pt", ""),
    "tfjs": ("model.json", ".bin"),
    "keras": (".h5 .keras config.json model.json", ".h5"),
    "caffe": (".prototxt", ".caffemodel"),
    "cntk": (".model", ""),
    "darknet": (".cfg", ".weights"),
    "nntrainer": (".ini", ".bin"),
    "torch7": (".t7", ""),
    "stablehlo": (".jax .mlirbc", ""),
    "ncnn": (".param", ".bin"),
    "nnf": (".nnf", ".safetensors"),
}
GRAPH = re.compile("/(models|code)/")
FLAGS = ("--shape", "--input", "--output", "--set", "--signature", "--dtype")


def unpacked(model: Path) -> dict[str, bytes]:
    """As a folder, where JSON can change in size. The graph comes first."""
    with zipfile.ZipFile(model) as archive:
        names = sorted(archive.namelist(), key=lambda name: (not GRAPH.search(name), name))
        if model.suffix == ".keras":
            return {f"m/{name}": archive.read(name) for name in names}
        needed = [
            name for name in names if not re.search(r"sample_inputs|/\.data/ser|debug_", name)
        ]
        return {f"m{model.suffix}/{name.partition('/')[2]}": archive.read(name) for name in needed}


def files_of(model: Path, weights: Path | None) -> tuple[str, dict[str, bytes]] | None:
    paths = sorted(path for path in model.rglob("*") if path.is_file()) or [model]
    for reader, (own, others) in READERS.items():
        if not (first := [path for path in paths if path.name.endswith(tuple(own.split()))]):
            continue
        if reader == "tfjs" and b"modelTopology" not in first[0].read_bytes():
            continue
        if not model.is_dir():
            stem = model.name.split(".")[0].removesuffix("-symbol")
            stem = "" if reader == "tfjs" else stem
            near = [path for path in model.parent.iterdir() if path.name.startswith(stem)]
            paths = [path for path in near if path.name.endswith(tuple(others.split()))]
        names = {path: str(path.relative_to(model.parent)) for path in first + paths}
        names |= {weights: weights.name} if weights and weights.is_file() else {}
        if sum(path.stat().st_size for path in names) > MOST_BYTES:
            return None
        files = {name: path.read_bytes() for path, name in names.items()}
        if model.suffix in (".keras", ".pt2", ".pt") and model.is_file():
            return reader, unpacked(model)
        return reader, files
    return None


def keep(words: list[str]) -> None:
    """`words` follow the command, as in: model.prototxt --weights w.caffemodel."""
    values = dict(itertools.pairwise(words))
    weights = Path(values["--weights"]) if "--weights" in values else None
    flags = [f"{word}={words[i + 1]}" for i, word in enumerate(words[:-1]) if word in FLAGS]
    flags += [word for word in words if word.startswith((*(f"{f}=" for f in FLAGS), "--random"))]
    flags += [f"--weights={weights.name}"] if weights else []
    try:
        found = files_of(Path(words[0]), weights)
    except (OSError, zipfile.BadZipFile):  # the test of a missing or damaged file
        return
    if found:
        seed = bundle(found[1], flags)
        (SEEDS / found[0]).mkdir(parents=True, exist_ok=True)
        (SEEDS / found[0] / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def watch(event: str, arguments: tuple) -> None:
    if event == "subprocess.Popen" and str(arguments[0]) == str(PROGRAM) and arguments[1][2:]:
        keep([str(word) for word in arguments[1][2:]])


def pytest_configure() -> None:
    sys.addaudithook(watch)
