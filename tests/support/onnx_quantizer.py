"""Models quantized by ONNX Runtime's own quantizer."""

from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import quantization

from support.runtimes import Arrays, load_tflite


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: list[Arrays]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self.samples, None)


def quantize(
    source: Path,
    target: Path,
    samples: list[Arrays],
    form: str,
    activations: str,
    weights: str = "QInt8",
    **options: Any,
) -> Path:
    """The form is QDQ or QOperator, and the elements are named as in QuantType."""
    quantization.quantize_static(
        source,
        target,
        Samples(samples),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        **options,
    )
    return target


def float_operators(path: Path) -> list[str]:
    """Those of a TFLite file that touch a float tensor."""
    model = load_tflite(path, reference_kernels=True)
    tensors = model.get_tensor_details()
    floats = {tensor["index"] for tensor in tensors if tensor["dtype"] == np.float32}
    return [
        operator["op_name"]
        for operator in model._get_ops_details()
        if floats & {*operator["inputs"], *operator["outputs"]}
    ]


def assert_integer_only(path: Path) -> None:
    """Nothing but the change of layout may lie outside one QUANTIZE and one DEQUANTIZE."""
    found = float_operators(path)
    assert found[found.index("QUANTIZE") :] == ["QUANTIZE", "DEQUANTIZE"], found
    assert found[: found.index("QUANTIZE")] in ([], ["TRANSPOSE"]), found
