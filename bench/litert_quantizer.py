"""Quantize a TFLite file to int8 with ai-edge-quantizer, in the environment that has it.

litert_quantizer.py FLOAT.tflite SAMPLES.npy RESULT.tflite
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe


def main(source: str, samples: str, result: str) -> None:
    ((key, signature),) = Interpreter(source).get_signature_list().items()
    (name,) = signature["inputs"]
    job = quantizer.Quantizer(source, recipe.static_wi8_ai8())
    ranges = job.calibrate({key: [{name: sample[None]} for sample in np.load(samples)]})
    job.quantize(ranges).export_model(result, overwrite=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
