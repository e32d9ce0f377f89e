"""Generated C against ONNX Runtime and LiteRT."""

import ctypes
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.tables import Table, duration, figure, ratio
from bench.timing import ROUNDS, SLOW_ROUNDS, Command, time_commands
from support.corpus import model_of
from support.environments import python_of
from support.generated_c import call, interface, macros
from support.program import PROGRAM, ROOT, convert, report
from support.runtimes import load_tflite
from support.vision_models import example_input, exported

COMPILE = ("gcc", "-O2", "-march=native")
TINY = ("mlperf-kws-int8", "mlperf-vww-int8", "mlperf-resnet8-int8")
Call = Callable[[], object]

SMALLEST_ARENA = """
import sys
from tflite_micro.python.tflite_micro import runtime
low, high = 1024, 1 << 20
while high - low > 16:
    middle = (low + high) // 2
    try:
        runtime.Interpreter.from_file(sys.argv[1], arena_size=middle)
        high = middle
    except RuntimeError:
        low = middle
print(high)
"""


def quantized(source: Path) -> Path:
    """By ONNX Runtime's own quantizer: int8, with a scale for each output channel."""
    from onnxruntime.quantization import quantize_static

    class Images:
        def __init__(self) -> None:
            self.seeds = iter(range(4))

        def get_next(self) -> dict[str, Any] | None:
            seed = next(self.seeds, None)
            return None if seed is None else {"input": example_input(seed)}

    path = source.with_suffix(".int8.onnx")
    if not path.exists():
        quantize_static(source, path, Images(), per_channel=True)
    return path


def float_models() -> dict[str, Path]:
    vision = {"ResNet-18": exported("resnet18", "torchscript")}
    for name in ("ResNet-50", "MobileNetV2", "ShuffleNetV2", "ViT-Tiny"):
        vision[name] = exported(name, "torchscript")
    small = ("blazeface-fp16", "mlperf-resnet8-float", "mnist-lstm-float")
    return vision | {name: model_of(f"tflite/{name}") for name in small}


def int8_models() -> dict[str, Path]:
    tiny = {name: model_of(f"tflite/{name}") for name in TINY}
    return tiny | {"MobileNetV2": quantized(exported("MobileNetV2", "torchscript"))}


def noise(shape: Any, element: Any) -> Any:
    return (np.random.default_rng(0).random(shape) * (1 if element == np.float32 else 100)).astype(
        element
    )


def generated_call(source: Path, threads: int) -> Call:
    library = source.with_name(f"m{threads}.so")
    openmp = ["-fopenmp"] if threads > 1 else []
    call(*COMPILE, *openmp, "-shared", "-fPIC", source, "-lm", "-o", library)
    model = ctypes.CDLL(str(library))
    if openmp:
        model.omp_set_num_threads(threads)
    memory = np.zeros(int(macros(source)["WORKSPACE_BYTES"]) + 64, np.uint8)
    arrays = [noise(array.shape, array.dtype) for array in interface(source, "INPUT").values()]
    arrays += [*interface(source, "OUTPUT").values(), memory[-memory.ctypes.data % 64 :]]
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]
    return lambda: model.m_run(*pointers)


def onnx_call(path: Path, threads: int) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for given in session.get_inputs():
        shape = [size if isinstance(size, int) else 1 for size in given.shape]
        binding.bind_cpu_input(
            given.name, noise(shape, np.int8 if "int8" in given.type else np.float32)
        )
    for made in session.get_outputs():
        binding.bind_output(made.name)
    return lambda: session.run_with_iobinding(binding)


def tflite_call(path: Path, threads: int) -> Call:
    model = load_tflite(path, threads=threads)
    model.allocate_tensors()
    for given in model.get_input_details():
        model.set_tensor(given["index"], noise(given["shape"], given["dtype"]))
    return model.invoke


def time_in_bursts(calls: dict[str, Call]) -> dict[str, float]:
    """Medians. A pause before each rival's burst lets the last one's threads stop spinning."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, timed in calls.items():
            time.sleep(0.1)
            timed()
            end = time.perf_counter() + 0.2
            while (start := time.perf_counter()) < end:
                timed()
                seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(found) for name, found in seconds.items()}


def peak_rate(folder: Path) -> float:
    """Multiply-adds a second on one core."""
    library = folder / "peak.so"
    call(
        *COMPILE,
        "-shared",
        "-fPIC",
        "-I",
        ROOT / "src",
        ROOT / "bench" / "fma_peak.c",
        "-o",
        library,
    )
    function = ctypes.CDLL(str(library)).fma_peak
    function.restype = ctypes.c_double
    rates = []
    for _ in range(20):
        start = time.perf_counter()
        count = function(ctypes.c_long(2_000_000), (ctypes.c_float * 2)(0.5))
        rates.append(count / (time.perf_counter() - start))
    return max(rates)


@dataclass
class Forms:
    """One model for each runtime. What the source isn't, nnferry converts it to."""

    source: Path
    c: Path
    onnx: Path
    tflite: Path


def fixed_sizes(source: Path) -> list[str]:
    """The flag that sets a TFLite file's free batch size to its default."""
    if source.suffix != ".tflite":
        return []
    return ["--shape", ",".join(map(str, load_tflite(source).get_input_details()[0]["shape"]))]


def forms_of(source: Path, folder: Path) -> Forms:
    folder.mkdir()
    flags = fixed_sizes(source)
    c = convert(source, folder / "m.c", *flags)
    if source.suffix == ".onnx":
        return Forms(source, c, source, convert(source, folder / "m.tflite", "--io-layout", "nhwc"))
    return Forms(source, c, convert(source, folder / "m.onnx", *flags), source)


def run_seconds(forms: Forms, repeats: int) -> float:
    data = forms.c.with_name("in.npz")
    inputs = interface(forms.c, "INPUT")
    np.savez(data, **{name: noise(array.shape, array.dtype) for name, array in inputs.items()})
    command = ("run", forms.source, "--data", data, "--threads", 1, "--repeat", repeats)
    return statistics.median(report(*command)["run_seconds"] for _ in range(SLOW_ROUNDS))


def speed_table(title: str, models: dict[str, Forms], threads: int, peak: float) -> Table:
    columns = ["Model", "Generated C", "ONNX Runtime", "LiteRT", "Against the faster"]
    method = (
        f"{title}, {threads} thread{'s' * (threads > 1)}: the median time of a call. The code is "
        f"built with `{' '.join(COMPILE)}{' -fopenmp' * (threads > 1)}`. A runtime that doesn't "
        "read the model's format gets nnferry's conversion."
    )
    if threads == 1:
        method += (
            f" The core's measured peak is {figure(peak / 1e9)} billion float32 multiply-adds a "
            "second. The share counts the model's own, of which Winograd's way needs fewer. "
            "`nnferry run` is timed with `--repeat 21`, and then for its first call alone."
        )
    table = Table(
        method,
        columns + ["Share of the peak", "`nnferry run`", "First call"] * (threads == 1),
    )
    ratios = []
    for name, forms in models.items():
        calls = {
            "c": generated_call(forms.c, threads),
            "onnx": onnx_call(forms.onnx, threads),
            "tflite": tflite_call(forms.tflite, threads),
        }
        seconds = time_in_bursts(calls)
        ratios.append(seconds["c"] / min(seconds["onnx"], seconds["tflite"]))
        cells = [*map(duration, seconds.values()), ratio(ratios[-1], 1)]
        if threads == 1:
            products = report("inspect", forms.source, *fixed_sizes(forms.source))["macs"]
            cells += [f"{products / seconds['c'] / peak:.0%}"]
            cells += [duration(run_seconds(forms, repeats)) for repeats in (21, 1)]
        table.add(name, *cells)
    mean = ratio(statistics.geometric_mean(ratios), 1)
    table.add("Geometric mean", "", "", "", mean, *[""] * (len(table.columns) - len(columns)))
    return table


def build_table(forms: Forms) -> Table:
    generate = Command([PROGRAM, "convert", forms.source, "-o", forms.c], forms.c)
    build = Command([*COMPILE, "-c", forms.c, "-o", forms.c.with_suffix(".o")], rounds=SLOW_ROUNDS)
    costs = time_commands({"generate": generate, "compile": build})
    table = Table(
        "ResNet-18 with its weights in the source.", ["Generating and verifying", "Compiling"]
    )
    table.add(*(duration(cost.seconds) for cost in costs.values()))
    return table


def memory_table(models: dict[str, Forms]) -> Table:
    table = Table(
        "Bytes of workspace, and of the smallest arena in which the `tflite-micro` package loads "
        "the model. The arena also holds the input and the output.",
        ["Model", "Workspace", "With input and output", "Arena"],
    )
    for name in TINY:
        forms = models[name]
        workspace = int(macros(forms.c)["WORKSPACE_BYTES"])
        ports = sum(
            a.nbytes for side in ("INPUT", "OUTPUT") for a in interface(forms.c, side).values()
        )
        arena = int(call(python_of("tflite_micro"), "-c", SMALLEST_ARENA, forms.source).split()[-1])
        table.add(name, *map(figure, (workspace, workspace + ports, arena)))
    return table


def run() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        groups = {
            title: {
                name: forms_of(path, folder / f"{title}-{name}") for name, path in models.items()
            }
            for title, models in (("float32", float_models()), ("int8", int8_models()))
        }
        peak = peak_rate(folder)
        for threads in (1, 2):
            for title, forms in groups.items():
                yield speed_table(title, forms, threads, peak)
        yield build_table(groups["float32"]["ResNet-18"])
        yield memory_table(groups["int8"])
