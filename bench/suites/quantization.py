"""Quantization."""

import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from PIL import Image

from bench.suites.generated_c import instruction_set, tflite_call
from bench.tables import Table, duration, ratio
from bench.timing import Command, CommandFailed, run_once, time_calls
from support.corpus import description, model_of
from support.environments import CACHE, python_of
from support.onnx_quantizer import quantize
from support.program import PROGRAM, ROOT, convert
from support.runtimes import load_tflite
from support.vision_models import example_input, exported

FOLDER = CACHE / "quantization" / "v1"  # a change to the data or the peers needs a new name
SAMPLES = 64
# A few unsure samples make most of a classifier's noise, so small images are tested in numbers.
SMALL_TESTS, SMALL_IMAGE = 512, 64 * 64 * 3
RESNET = "timm/resnet18.a1_in1k"
CALIBRATION_PHOTOS = ("china.jpg", "chelsea.png", "motorcycle_left.png", "camera.png", "coins.png")
TEST_PHOTOS = ("flower.jpg", "astronaut.png", "coffee.png", "rocket.jpg")

# The range of the pixels that each model takes.
MODELS = {
    RESNET: (-2.0, 2.4),
    "onnx/fastestdet": (0, 1),
    "onnx/ultraface-rfb-320": (-1, 1),
    "onnx/fsanet-head-pose": (-1, 1),
    "keras/mini-xception-emotion": (-1, 1),
    "keras/mlperf-resnet8": (0, 255),
    "caffe/landmark106": (-1, 1),
}


@dataclass
class Result:
    snr: float
    seconds: float


def resnet() -> Path:
    path = FOLDER / "resnet18.onnx"
    if not path.exists():
        import timm
        import torch

        model = timm.create_model(f"hf_hub:{RESNET}", pretrained=True).eval()
        draft = path.with_suffix(".draft.onnx")
        torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), draft, dynamo=False)
        draft.rename(path)
    return path


def photo(name: str) -> Image.Image:
    import sklearn

    (shipped,) = python_of("quantization_peers").parents[1].glob("lib/*/site-packages/skimage/data")
    others = Path(sklearn.__file__).parent / "datasets" / "images"
    return Image.open(shipped / name if (shipped / name).exists() else others / name)


def crops(
    names: tuple[str, ...], count: int, shape: list[int], low: float, high: float
) -> np.ndarray:
    """Seeded parts of the photographs, as an input of `shape` takes them."""
    channels_first = shape[1] <= 3
    channels, height, width = shape[1:] if channels_first else (shape[3], *shape[1:3])
    photos = [photo(name).convert("RGB" if channels == 3 else "L") for name in names]
    random, found = np.random.default_rng(0), []
    for index in range(count):
        whole = photos[index % len(photos)]
        side = random.uniform(0.3, 1) * min(whole.size)
        left, top = (random.uniform(0, size - side) for size in whole.size)
        part = whole.resize((width, height), box=(left, top, left + side, top + side))
        found.append(np.asarray(part, np.float32).reshape(height, width, channels))
    pixels = low + np.stack(found) * np.float32((high - low) / 255)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) if channels_first else pixels)


def outputs_in_onnx_runtime(path: Path, samples: np.ndarray) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Without it, processors that lack VNNI saturate their sums.
    options.add_session_config_entry("session.x64quantprecision", "1")
    try:
        session = onnxruntime.InferenceSession(str(path), options)
    except Fail:  # that mode can't take shared weights; the unfused pairs give the same numbers
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(str(path), options)
    rows = [session.run(None, {session.get_inputs()[0].name: one[None]}) for one in samples]
    return [np.stack(column) for column in zip(*rows, strict=True)]


def outputs_in_litert(path: Path, samples: np.ndarray) -> list[np.ndarray]:
    model = load_tflite(path)
    model.allocate_tensors()
    (given,), rows = model.get_input_details(), []
    scale, zero = given["quantization"]
    for sample in samples:
        stored = np.clip(np.rint(sample / scale) + zero, -128, 127) if scale else sample
        model.set_tensor(given["index"], stored[None].astype(given["dtype"]))
        model.invoke()
        rows.append([real_output(model, made) for made in model.get_output_details()])
    return [np.stack(column) for column in zip(*rows, strict=True)]


def real_output(model: Any, detail: dict[str, Any]) -> np.ndarray:
    scale, zero = detail["quantization"]
    return (model.get_tensor(detail["index"]).astype(np.float32) - zero) * (scale or 1)


def mean_snr(path: Path, samples: np.ndarray, wanted: list[np.ndarray]) -> float:
    got = (outputs_in_litert if path.suffix == ".tflite" else outputs_in_onnx_runtime)(
        path, samples
    )
    return statistics.mean(
        float(10 * np.log10(np.square(a, dtype=float).sum() / np.square(a - b, dtype=float).sum()))
        for a, b in zip(wanted, got, strict=True)
    )


def by_onnx_runtime(source: Path, samples: Path, result: Path) -> float:
    name = onnxruntime.InferenceSession(str(source)).get_inputs()[0].name
    feeds = [{name: sample[None]} for sample in np.load(samples)]
    start = time.perf_counter()
    quantize(source, result, feeds, "QDQ", "QInt8", per_channel=True)
    return time.perf_counter() - start


def by_litert(source: Path, samples: Path, result: Path) -> float:
    script = ROOT / "bench" / "litert_quantizer.py"
    words = [python_of("quantization_peers"), script, source, samples, result]
    return run_once(Command(words)).seconds


def by_nnferry(source: Path, samples: Path, result: Path) -> float:
    words = [PROGRAM, "convert", source, "-o", result, "--quantize", "int8", "--calibrate", samples]
    return run_once(Command(words)).seconds


def compare(name: str, folder: Path) -> dict[str, Result]:
    source = resnet() if name == RESNET else model_of(name)
    shape = [1, 3, 224, 224] if name == RESNET else description(name)["inputs"][0]["shape"]
    fixed = ("--shape", ",".join(map(str, shape)))
    floats = {end: convert(source, folder / f"float.{end}", *fixed) for end in ("tflite", "onnx")}
    count = SMALL_TESTS if math.prod(shape) <= SMALL_IMAGE else SAMPLES
    samples, test = folder / "samples.npy", crops(TEST_PHOTOS, count, shape, *MODELS[name])
    np.save(samples, crops(CALIBRATION_PHOTOS, SAMPLES, shape, *MODELS[name]))
    wanted = outputs_in_onnx_runtime(floats["onnx"], test)

    def measure(tool: Callable[[Path, Path, Path], float], ending: str) -> Result:
        result = folder / f"int8.{ending}"
        seconds = tool(floats[ending], samples, result)
        return Result(mean_snr(result, test, wanted), seconds)

    def measure_peer(tool: Callable[[Path, Path, Path], float], ending: str) -> Result:
        try:
            return measure(tool, ending)
        except (CommandFailed, RuntimeError, Fail) as failure:
            print(f"{name}: {failure}", file=sys.stderr)
            return Result(math.nan, math.nan)

    kept = FOLDER / f"{name.replace('/', '-')}.json"
    if not kept.exists():
        peers = {
            "litert": measure_peer(by_litert, "tflite"),
            "onnxruntime": measure_peer(by_onnx_runtime, "onnx"),
        }
        kept.write_text(json.dumps({peer: vars(result) for peer, result in peers.items()}))
    ours = {end: measure(by_nnferry, end) for end in floats}
    return ours | {peer: Result(**fields) for peer, fields in json.loads(kept.read_text()).items()}


def cell(number: float, spelling: Callable[[float], str]) -> str:
    return "fails" if math.isnan(number) else spelling(number)


def speed_table(folder: Path) -> Table:
    table = Table(
        f"Our files in LiteRT, on one thread of {instruction_set()}: the median time of a call.",
        ["Model", "float32", "int8", "int8 / float32"],
    )
    for name in ("mobilenet_v3_large", "lcnet_100", "mobilevit_xxs"):
        source = exported(name, "torchscript")
        np.save(folder / "samples.npy", example_input(batch=4))
        # Seeded weights quantize badly, and sparing layers for that would flatter the time.
        integers = ("--quantize", "int8", "--calibrate", folder / "samples.npy", "--min-snr", -99)
        files = {
            kind: convert(source, folder / f"{kind}.tflite", "--io-layout", "nhwc", *flags)
            for kind, flags in {"float": (), "int8": integers}.items()
        }
        real, narrow = time_calls({kind: tflite_call(f, 1) for kind, f in files.items()}).values()
        table.add(f"`{name}`", duration(real), duration(narrow), ratio(narrow, real))
    return table


def run() -> Iterator[Table]:
    tools = {
        "tflite": "nnferry, TFLite",
        "onnx": "nnferry, ONNX",
        "litert": "ai-edge-quantizer",
        "onnxruntime": "ONNX Runtime",
    }
    quality = Table(
        "Signal-to-noise ratio in dB of int8 against float, averaged over a model's outputs, each "
        f"file in its own runtime. All tools get the same float model and the same {SAMPLES} crops "
        f"of {len(CALIBRATION_PHOTOS)} photographs, and use their default ranges with weights per "
        f"channel. They are tested on {SAMPLES} crops of {len(TEST_PHOTOS)} others, or "
        f"{SMALL_TESTS} for a small input. The lead is that of our worse file over the better "
        "peer. A peer fails if it makes no file, or one that its runtime refuses.",
        ["Model", *tools.values(), "lead"],
    )
    times = Table(
        "The time of one such quantization. Ours is the whole command, with its choice of method, "
        "its report and its verification; ONNX Runtime's leaves out starting Python. The peers' "
        "results are kept in the cache folder until that is removed.",
        ["Model", *tools.values()],
    )
    FOLDER.mkdir(parents=True, exist_ok=True)
    leads = []
    for name in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            results = compare(name, Path(folder))
        snrs = [results[tool].snr for tool in tools]
        leads.append(min(snrs[:2]) - float(np.nanmax(snrs[2:])))
        quality.add(f"`{name}`", *(cell(snr, "{:.1f}".format) for snr in (*snrs, leads[-1])))
        times.add(f"`{name}`", *(cell(results[tool].seconds, duration) for tool in tools))
    quality.add("mean", *[""] * len(tools), f"{statistics.mean(leads):.1f}")
    with tempfile.TemporaryDirectory() as folder:
        yield from (quality, times, speed_table(Path(folder)))
