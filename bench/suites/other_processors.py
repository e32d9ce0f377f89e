"""Generated C for phones and browsers."""

import collections
import functools
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.models import TINY, float_models
from bench.tables import Table, duration, figure, ratio
from bench.timing import ROUNDS, time_calls
from support.corpus import model_of
from support.generated_c import call, interface, macros
from support.program import convert

ARCHITECTURES = {
    "Plain C": ("-DNN_PORTABLE",),
    "NEON": ("-march=armv8-a",),
    "With dot products": ("-march=armv8.2-a+dotprod",),
    "With i8mm": ("-march=armv8.2-a+dotprod+i8mm",),
}
IN_BROWSERS = ("MobileNetV2", "ResNet-18", "blazeface-fp16", "mlperf-resnet8-float")


def write_caller(source: Path) -> Path:
    """A `main`, and a function `once`, that run the model on zeroes."""
    arrays = [*interface(source, "INPUT").values(), *interface(source, "OUTPUT").values()]
    sizes = [*(array.nbytes for array in arrays), macros(source)["WORKSPACE_BYTES"]]
    lines = [f"static _Alignas(64) char b{i}[{size}];" for i, size in enumerate(sizes)]
    arguments = ", ".join(f"(void *)b{i}" for i in range(len(sizes)))
    lines += [f"int once(void) {{ return m_run({arguments}); }}", "int main() { return once(); }"]
    caller = source.with_name("caller.c")
    caller.write_text("\n".join(['#include "m.h"', *lines]))
    return caller


def count_instructions(program: Path) -> int:
    """QEMU logs each block's instructions when it translates it, and then each time it runs."""
    words = ["qemu-aarch64", "-d", "in_asm,exec,nochain", "-D", "/dev/stdout", str(program)]
    lengths: dict[bytes, int] = {}
    runs: collections.Counter[bytes] = collections.Counter()
    length = 0
    with subprocess.Popen(words, stdout=subprocess.PIPE) as emulator:
        for line in emulator.stdout or ():
            length += line.startswith(b"0x")
            if line.startswith(b"Trace"):
                block = line.split()[2]
                lengths[block], length = length or lengths[block], 0
                runs[block] += 1
    return sum(lengths[block] * count for block, count in runs.items())


def phone_table(folder: Path) -> Table:
    table = Table(
        "Millions of AArch64 instructions for a call, under QEMU, with `--cpu armv8.2` and `-O2`.",
        ["Model", *ARCHITECTURES],
    )
    for name in TINY:
        model = model_of(f"tflite/{name}")
        source = convert(model, folder / "m.c", "--cpu", "armv8.2")
        files, counts = (source, write_caller(source), "-lm", "-o", folder / "m"), []
        for flags in ARCHITECTURES.values():
            call("aarch64-linux-gnu-gcc", "-O2", "-static", *flags, *files)
            counts.append(count_instructions(folder / "m"))
        table.add(name, *(figure(count / 1e6) for count in counts))
    return table


def browser_table(folder: Path) -> Table:
    import wasmtime

    table = Table(
        "The median time of a call in Wasmtime, with `--cpu wasm` and `clang -O2`.",
        ["Model", "Plain C", "SIMD128", "Speed-up"],
    )
    store = wasmtime.Store()
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    compiler = ("clang", "-O2", "--target=wasm32-wasi", "-mexec-model=reactor", "-Wl,--export=once")
    for name in IN_BROWSERS:
        source, calls = convert(float_models()[name], folder / "m.c", "--cpu", "wasm"), {}
        for flag in ("-mno-simd128", "-msimd128"):
            call(*compiler, flag, source, write_caller(source), "-o", folder / "m.wasm")
            module = wasmtime.Module.from_file(store.engine, folder / "m.wasm")
            once: Any = linker.instantiate(store, module).exports(store)["once"]
            calls[flag] = functools.partial(once, store)
        plain, vectors = time_calls(calls, ROUNDS).values()
        table.add(name, duration(plain), duration(vectors), ratio(plain, vectors))
    return table


def run() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        yield phone_table(Path(folder))
        yield browser_table(Path(folder))
