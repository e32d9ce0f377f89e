"""Serve one target's own tool: `hardware_runner.py gpu|micro|vela`, with a path on each line.

It answers each with the exit status, and leaves what the tool said in MODEL.log. Each model gets a
process of its own, because the tools may abort.
"""

import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np

ARENA_BYTES = 1 << 30  # only what is used of it is ever touched


def gpu():
    import tensorflow as tf

    return lambda path: tf.lite.experimental.Analyzer.analyze(path, gpu_compatibility=True)


def micro():
    """From the inputs in MODEL.in.npz to the outputs in MODEL.out.npz, a call for each row."""
    from tflite_micro.python.tflite_micro import runtime

    def run(path):
        content = Path(path).read_bytes()
        model = runtime.Interpreter.from_bytes(content, arena_size=ARENA_BYTES)
        count = runtime.schema_fb.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
        results = []
        with np.load(f"{path}.in.npz") as archive:
            for values in zip(*archive.values(), strict=True) if archive else [()]:
                for index, value in enumerate(values):
                    model.set_input(np.asarray(value), index)
                model.invoke()
                results.append([model.get_output(index).copy() for index in range(count)])
        np.savez(f"{path}.out.npz", *map(np.stack, zip(*results, strict=True)))

    return run


def vela():
    """Compiles into the folder MODEL.vela."""
    from ethosu.vela.vela import main

    flags = ["--accelerator-config", "ethos-u55-128"]
    return lambda path: sys.exit(main([path, "--output-dir", f"{path}.vela", *flags]))


def logged(work, path):
    with Path(f"{path}.log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        work(path)


if __name__ == "__main__":
    work = {"gpu": gpu, "micro": micro, "vela": vela}[sys.argv[1]]()
    for line in sys.stdin:
        child = multiprocessing.get_context("fork").Process(target=logged, args=(work, line[:-1]))
        child.start()
        child.join()
        print(child.exitcode, flush=True)
