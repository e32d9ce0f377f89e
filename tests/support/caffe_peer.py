"""Runs models for support.caffe_models.run_in, inside a peer's environment.

BVLC Caffe comes with Python 3.8, so this file keeps to that.
"""

import json
import os
import sys

import numpy as np


def weights_of(model):
    return os.path.splitext(model)[0] + ".caffemodel"


def run_opencv(model, inputs, outputs):
    import cv2

    cv2.setNumThreads(1)
    net = cv2.dnn.readNet(model, "" if model.endswith(".onnx") else weights_of(model))
    net.enableWinograd(False)
    for name, value in inputs:
        net.setInput(value, name)
    return net.forward(outputs)


def run_caffe(model, inputs, outputs):
    os.environ["GLOG_minloglevel"] = "2"  # noqa: SIM112
    import caffe

    net = caffe.Net(model, caffe.TEST, weights=weights_of(model))
    for name, value in inputs:
        net.blobs[name].data[...] = value
    net.forward()
    return [net.blobs[name].data.copy() for name in outputs]


def main():
    run = run_caffe if sys.argv[1] == "caffe" else run_opencv
    for model, names, outputs, stem in json.load(sys.stdin):
        print(model, file=sys.stderr, flush=True)  # Caffe ends the process on an error
        given = np.load(stem + ".npz")
        inputs = [(name, given[f"arr_{index}"]) for index, name in enumerate(names)]
        try:
            np.savez(stem + ".out.npz", *run(model, inputs, outputs))
        except Exception as error:
            with open(stem + ".error", "w") as file:
                file.write(str(error))


if __name__ == "__main__":
    main()
