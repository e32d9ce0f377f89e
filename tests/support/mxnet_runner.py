"""Runs in the `mxnet` environment: gives symbols seeded weights and inputs, and runs them.

Each job names a symbol file, the shapes of its inputs, and its weights if it has some. A job with
`zoo` first exports that network of Gluon's. Beside the job's `stem` appear .params, .in.npz and
.out.npz.
"""

import json
import sys

import mxnet as mx
import numpy as np


def seeded(name, shape, random):
    if name.endswith(("var", "gamma")):
        return random.uniform(0.5, 1.5, shape)
    return random.normal(0, np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.2, shape)


def run(job):
    random, stem = np.random.default_rng(0), job["stem"]
    if "zoo" in job:
        mx.gluon.model_zoo.vision.get_model(job["zoo"])(mx.sym.var("data")).save(job["symbol"])
    symbol = mx.sym.load(job["symbol"])
    shapes = {name: tuple(shape) for name, shape in job["shapes"].items()}
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", **shapes)
    arrays = {f"arg:{name}": x for name, x in executor.arg_dict.items() if name not in shapes}
    arrays.update({f"aux:{name}": x for name, x in executor.aux_dict.items()})
    arrays = {name: x for name, x in arrays.items() if not name.endswith("label")}
    stored = mx.nd.load(job["weights"]) if "weights" in job else None
    for name, array in arrays.items():
        array[:] = stored[name] if stored else seeded(name, array.shape, random)
    if arrays and not stored:
        mx.nd.save(f"{stem}.params", arrays)
    inputs = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    outputs = executor.forward(is_train=False, **inputs)
    np.savez(f"{stem}.in.npz", **inputs)
    np.savez(f"{stem}.out.npz", *[output.asnumpy() for output in outputs])


if __name__ == "__main__":
    for each in json.load(sys.stdin):
        print(each["symbol"], file=sys.stderr)
        run(each)
