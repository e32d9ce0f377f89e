"""Times .param files in ncnn, in that environment: INPUT.npy ROUNDS FILE...

It prints the median seconds of each as JSON, and leaves its output in an .npy file beside it.
"""

import functools
import json
import sys
from pathlib import Path

import numpy as np

from bench.timing import time_calls
from support.ncnn_runner import load, run


def main(given: str, rounds: str, *paths: str) -> None:
    image, calls = np.load(given), {}
    for path in paths:
        net = load(path, is_exact=False)
        calls[path] = functools.partial(run, net, {net.input_names()[0]: image})
        np.save(Path(path).with_suffix(".npy"), *calls[path]().values())
    print(json.dumps(time_calls(calls, int(rounds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
