"""The opsets that older toolchains ask for: ONNX's node tests, and the corpus in three runtimes."""

import subprocess

import numpy as np
import onnx
import pytest

from support.cntk_peer import run_in_cntk
from support.corpus import CORPUS, cases, corpus, description, model_of, reference
from support.environments import python_of
from support.measure import TOLERANCE, assert_close
from support.onnx_node_cases import node_cases, sweep
from support.program import convert, run_nnferry
from support.routes import load_arrays
from support.runtimes import run_onnx

pytestmark = pytest.mark.zoo

GROUPS = ("caffe", "darknet", "keras", "mxnet", "nntrainer", "onnx", "tensorflow", "tflite")

# Both take ONNX files. Beside each lies its one input, and they put its outputs there.
RUN_IN_MXNET = """
import sys, numpy, mxnet
from mxnet.contrib.onnx import import_model
for path in sys.argv[1:]:
    symbol, weights, statistics = import_model(path)
    given = {name: mxnet.nd.array(x) for name, x in numpy.load(path + ".in.npz").items()}
    executor = symbol.bind(mxnet.cpu(), {**weights, **given}, aux_states=statistics)
    numpy.savez(path + ".out.npz", *[y.asnumpy() for y in executor.forward()])
"""
RUN_IN_CNTK = """
import sys, numpy, cntk
for path in sys.argv[1:]:
    model = cntk.Function.load(path, cntk.cpu(), format=cntk.ModelFormat.ONNX)
    model.save(path + ".model")
    (x,) = numpy.load(path + ".in.npz").values()
    _, results = model.forward({model.arguments[0]: x}, model.outputs)
    numpy.savez(path + ".out.npz", *[results[output] for output in model.outputs])
"""
IMPORTED = [
    "caffe/deep-landmark",
    "caffe/lenet-v1",
    "keras/digits-cnn",
    "keras/mlperf-resnet8",
    "keras/sudoku-digits",
    "onnx/mnist-cntk",
    "tensorflow/mlperf-kws-savedmodel",
    "tflite/mlperf-resnet8-float",
]


def takes_float_images(case):
    return (CORPUS / case / "reference.npz").exists() and all(
        len(spec["shape"]) == 4 and spec["dtype"] == "float32"
        for spec in description(case)["inputs"]
    )


def converted(case, path, opset):
    about, inputs = description(case), reference(case)[0]
    flags = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]
    flags += [f"--output={name}" for name in about["outputs"]]
    flags += ["--weights", corpus(case) / about["weights"]] if about["weights"] else []
    convert(model_of(case), path, "--opset", opset, *flags, *about.get("flags", []))
    onnx.checker.check_model(str(path), full_check=True)
    return path


def assert_matches(case, got):
    wanted = list(reference(case)[1].values())
    assert_close(list(got.values()), wanted, description(case).get("tolerance", TOLERANCE), case)


@pytest.mark.parametrize("opset", range(9, 13))
def test_no_node_test_is_wrong(opset, tmp_path):
    tally = sweep(node_cases(), "onnx", tmp_path, "--opset", opset)
    tally.assert_as_expected(f"nodes-onnx-{opset}")


@pytest.mark.parametrize("opset", [9, 11])
@pytest.mark.parametrize("case", [case for case in cases(*GROUPS) if takes_float_images(case)])
def test_float_cnn_in_onnx_runtime(case, opset, tmp_path):
    if "ssd" in case:  # which ends in a suppression
        opset = max(opset, 10)
    assert_matches(case, run_onnx(converted(case, tmp_path / "m.onnx", opset), reference(case)[0]))


@pytest.mark.parametrize("peer", ["mxnet", "cntk"])
def test_cnns_in_the_importers_of_abandoned_frameworks(peer, tmp_path):
    paths = [converted(case, tmp_path / f"{index}.onnx", 9) for index, case in enumerate(IMPORTED)]
    for case, path in zip(IMPORTED, paths, strict=True):
        np.savez(f"{path}.in.npz", **reference(case)[0])
    if peer == "cntk":
        run_in_cntk("-c", RUN_IN_CNTK, *paths)
    else:
        subprocess.run([python_of("mxnet"), "-c", RUN_IN_MXNET, *paths], check=True)
    for case, path in zip(IMPORTED, paths, strict=True):
        assert_matches(case, load_arrays(path.with_suffix(".onnx.out.npz")))
        if peer == "cntk":  # Its own file has explicit padding, which its Python API can't ask for.
            saved = path.with_suffix(".onnx.model")
            assert_matches(case, run_nnferry(saved, reference(case)[0]))
