"""Runs files in ncnn, in its own environment. Jobs and answers are pickles on the standard streams.

Each job has a child process, since a bad file crashes ncnn.
"""

import os
import pickle
import sys

import ncnn
import numpy as np

HALF_OPTIONS = ("fp16_packed", "fp16_storage", "fp16_arithmetic")


def load(path: str, is_exact: bool) -> ncnn.Net:
    """With the default options, but for float16 if `is_exact`."""
    net = ncnn.Net()
    net.opt.num_threads = 1
    for option in HALF_OPTIONS if is_exact else ():
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(path) or net.load_model(path.removesuffix(".param") + ".bin"):
        raise RuntimeError("ncnn does not load it")
    return net


def run(net, inputs):
    extractor, outputs = net.create_extractor(), {}
    if net.input_names() != list(inputs):
        raise RuntimeError(f"the inputs are {net.input_names()}")
    for name, array in inputs.items():
        dense = np.ascontiguousarray(array)  # which the Mat only borrows
        extractor.input(name, ncnn.Mat(dense).clone())
    for name in net.output_names():
        status, result = extractor.extract(name)
        if status:
            raise RuntimeError(f"ncnn can't compute {name}")
        outputs[name] = np.array(result)
    return outputs


def answer(path, inputs, is_exact):
    try:
        return run(load(path, is_exact), inputs)
    except RuntimeError as failure:
        return str(failure)


def main():
    while sys.stdin.buffer.peek(1):
        job = pickle.load(sys.stdin.buffer)
        reader, writer = os.pipe()
        if not (child := os.fork()):
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(answer(*job), pipe)
            os._exit(0)
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            reply = pipe.read()
        crashed = os.waitpid(child, 0)[1]
        sys.stdout.buffer.write(pickle.dumps("ncnn crashed") if crashed else reply)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
