"""Microcontrollers."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench.models import small_mobilenet
from bench.tables import Table, figure, ratio
from support.corpus import SHARED
from support.generated_c import call
from support.program import PROGRAM
from support.runtimes import load_tflite, run_tflite

MODELS = ("kws", "vww", "resnet8", "ad")
# Millions of instructions, and kilobytes of constants. CMSIS-NN is not packaged, so these are
# quoted from formats/hardware.md beside the corpus.
CMSIS_NN = {
    "cortex-m0": (29.0, 86.9, 97.6, 1.76),
    "cortex-m3": (10.5, 31.9, 41.8, 0.953),
    "cortex-m4": (7.69, 24.1, 29.9, 0.580),
    "cortex-m55": (1.81, 6.55, 4.91, 0.147),
}
CMSIS_NN_CONSTANTS = (30, 244, 83, 272)


def source_of(name: str) -> Path:
    (found, *_) = SHARED.glob(f"c*/**/mlperf-{name}-int8/*.tflite")
    return found


def count(model: Path, cpu: str, *flags: str) -> dict[str, Any]:
    """Insists that the outputs are those of LiteRT's reference kernels, to the bit."""
    (given,) = load_tflite(model).get_input_details()
    inputs = {given["name"]: np.random.default_rng(0).integers(-60, 60, given["shape"], np.int8)}
    outputs = run_tflite(model, inputs, reference_kernels=True)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.npz")
        arrays: dict[str, Any] = inputs | {f"out:{name}": y for name, y in outputs.items()}
        np.savez(data, **arrays)
        tool = (sys.executable, SHARED / "tools" / "count_instructions.py", "--nnferry", PROGRAM)
        said = call(*tool, model, cpu, "--json", "--data", data, "--", "--cpu", cpu, *flags)
    found: dict[str, Any] = json.loads(said)
    assert found["largest_error"] == 0, f"{model} is not exact on a {cpu}"
    return found


def tiny_tables() -> Iterator[Table]:
    speed = Table(
        "Millions of instructions for one call of the int8 MLPerf Tiny models, under QEMU, with "
        "`--cpu` and `-O2`. Every output is that of LiteRT's reference kernels, to the bit. Beside "
        "each is its ratio to CMSIS-NN (commit 99f736a), which was called layer by layer with the "
        "same weights, and built and counted in the same way with GCC 12.2.",
        ["Core", *MODELS, "Geometric mean"],
    )
    sizes = Table(
        "Their bytes on the M4, with the model linked alone. The code is the largest on any core.",
        ["Model", "Code", "Constants", "CMSIS-NN's constants", "Workspace", "Stack"],
    )
    with ThreadPoolExecutor() as pool:
        found = {
            cpu: list(pool.map(count, map(source_of, MODELS), [cpu] * len(MODELS)))
            for cpu in CMSIS_NN
        }
    for cpu, rivals in CMSIS_NN.items():
        pairs = [(own["instructions"] / 1e6, x) for own, x in zip(found[cpu], rivals, strict=True)]
        mean = statistics.geometric_mean(own / rival for own, rival in pairs)
        speed.add(cpu, *(f"{figure(own)}, {ratio(own, x)}" for own, x in pairs), ratio(mean, 1))
    for index, (name, own) in enumerate(zip(MODELS, found["cortex-m4"], strict=True)):
        code = max(each[index]["code"] for each in found.values())
        cells = (code, own["constants"], 1000 * CMSIS_NN_CONSTANTS[index], own["workspace"])
        sizes.add(name, *map(figure, cells), figure(own["stack"]))
    yield from (speed, sizes)


def memory_table() -> Table:
    table = Table(
        "int8 MobileNetV2-0.35 at 144 pixels on the M4. The bytes of RAM are the workspace, the "
        "stack that was measured, the input and the output.",
        ["Flags", "RAM", "Millions of instructions"],
    )
    model = small_mobilenet()
    for flags in ((), ("--ram", "130k")):
        own = count(model, "cortex-m4", *flags)
        ram = own["workspace"] + own["stack"] + own["inputs_and_outputs"]
        table.add(
            f"`{' '.join(flags)}`" * bool(flags), figure(ram), figure(own["instructions"] / 1e6)
        )
    return table


def run() -> Iterator[Table]:
    yield from tiny_tables()
    yield memory_table()
