"""Compiling and running what `nnferry convert` writes as C, here and on emulated processors."""

import math
import os
import re
import subprocess
from pathlib import Path

import numpy as np

from support.platforms import PLATFORMS

Arrays = dict[str, np.ndarray]
WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")

# Every buffer has exactly its stated size, so that a sanitizer sees any step outside it. The
# workspace is spoiled before each call.
HARNESS = """
#include "{header}"
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {{
    static const size_t sizes[] = {{{sizes}}};
    static void *buffers[{last} + 1];
    FILE *given = fopen("inputs.bin", "rb"), *made = fopen("outputs.bin", "wb");
    int status = 0;
    for (int i = 0; i <= {last}; i++)
        buffers[i] = memset(memalign(64, sizes[i]), 0xFF, sizes[i]);
    for (int step; !status && (step = fgetc(given)) != EOF;) {{
        if (step == 'r') {{
            {reset}
            continue;
        }}
        for (int i = 0; i < {inputs}; i++)
            if (fread(buffers[i], 1, sizes[i], given) != sizes[i])
                return 100;
        memset(buffers[{last}], 0xFF, sizes[{last}]);
        status = {prefix}_run({arguments});
        for (int i = {inputs}; i < {count}; i++)
            fwrite(buffers[i], 1, sizes[i], made);
    }}
    fclose(given);
    fclose(made);
    return status;
}}
"""


def call(*words: object, folder: Path | None = None, status: int = 0) -> str:
    environment = {**os.environ, "OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
    done = subprocess.run(
        [str(word) for word in words],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == status, (
        f"{words} exited {done.returncode}:\n{done.stdout}{done.stderr}"
    )
    return done.stdout


def macros(source: Path) -> dict[str, str]:
    """The header's macros, without the model's prefix."""
    text = source.with_suffix(".h").read_text()
    return dict(re.findall(rf"#define {source.stem.upper()}_(\w+) (.*)", text))


def interface(source: Path, side: str) -> Arrays:
    """An empty array for each INPUT or OUTPUT, as the header describes it."""
    found, text = macros(source), source.with_suffix(".h").read_text()
    elements = re.findall(rf"/\* {side[:-3].lower()}_\w*: (\w+)", text)
    arrays = {}
    for index, element in enumerate(elements):
        shape = [int(size) for size in re.findall(r"\d+", found[f"{side}_{index}_SHAPE"])]
        shape = shape[: int(found[f"{side}_{index}_RANK"])]
        assert math.prod(shape) == int(found[f"{side}_{index}_ELEMENTS"])
        arrays[found[f"{side}_{index}_NAME"].strip('"')] = np.empty(shape, element)
    return arrays


class CompiledModel:
    """A program around the generated `source`, built free of warnings."""

    def __init__(self, source: Path, platform: str = "native") -> None:
        self.source, self.platform = source, PLATFORMS[platform]
        self.program = source.with_name(f"{source.stem}-{platform}")
        inputs = interface(source, "INPUT")
        arrays = [*inputs.values(), *interface(source, "OUTPUT").values()]
        found = macros(source)
        memories = [found[name] for name in ("STATE_BYTES", "WORKSPACE_BYTES") if name in found]
        sizes = [*(str(array.nbytes) for array in arrays), *memories]
        harness = source.with_name("harness.c")
        harness.write_text(
            HARNESS.format(
                header=source.with_suffix(".h").name,
                prefix=source.stem,
                sizes=", ".join(sizes),
                count=len(arrays),
                last=len(sizes) - 1,
                reset=f"{source.stem}_reset(buffers[{len(arrays)}]);" * ("STATE_BYTES" in found),
                inputs=len(inputs),
                arguments=", ".join(f"buffers[{i}]" for i in range(len(sizes))),
            )
        )
        call(
            *self.platform.compiler,
            "-std=c99",
            *WARNINGS,
            source,
            harness,
            "-lm",
            "-o",
            self.program,
        )

    def __call__(self, inputs: Arrays, status: int = 0) -> Arrays:
        return self.stream([inputs], status)[0]

    def stream(self, calls: list[Arrays | None], status: int = 0) -> list[Arrays]:
        """The outputs of successive calls, from the initial state on. None resets that."""
        folder = self.source.parent
        described = [
            (name, a.shape, a.dtype) for name, a in interface(self.source, "INPUT").items()
        ]
        steps = [b"r"]
        for inputs in calls:
            arrays = (inputs or {}).items()
            assert inputs is None or described == [(name, a.shape, a.dtype) for name, a in arrays]
            steps += [b"r" if inputs is None else b"c", *(a.tobytes() for _, a in arrays)]
        (folder / "inputs.bin").write_bytes(b"".join(steps))
        call(*self.platform.launcher, self.program, folder=folder, status=status)
        outputs = interface(self.source, "OUTPUT")
        with (folder / "outputs.bin").open("rb") as made:
            return [
                {
                    name: np.frombuffer(made.read(array.nbytes), array.dtype).reshape(array.shape)
                    for name, array in outputs.items()
                }
                for inputs in calls
                if inputs is not None
            ]


def run_c(source: Path, inputs: Arrays, platform: str = "sanitized") -> Arrays:
    return CompiledModel(source, platform)(inputs)
