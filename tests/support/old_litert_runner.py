"""Runs a TFLite file in an old release of LiteRT, under Python 3.7: MODEL IN.npz OUT.npz.

The arrays go by position. It writes nothing if the release refuses the file with an error.
"""

import sys

import numpy as np
from tflite_runtime.interpreter import Interpreter


def run(path, arrays):
    model = Interpreter(path, num_threads=1)
    inputs = model.get_input_details()
    for index, array in enumerate(arrays):
        model.resize_tensor_input(inputs[index]["index"], array.shape)
    model.allocate_tensors()
    for index, array in enumerate(arrays):
        model.set_tensor(inputs[index]["index"], array)
    model.invoke()
    return [
        model.get_tensor(detail["index"])
        if detail["shape"].all()
        else np.empty(detail["shape"], detail["dtype"])
        for detail in model.get_output_details()
    ]


if __name__ == "__main__":
    given = np.load(sys.argv[2])
    try:
        outputs = run(sys.argv[1], [given[name] for name in given.files])
    except (RuntimeError, ValueError):
        sys.exit()
    np.savez(sys.argv[3], *outputs)
