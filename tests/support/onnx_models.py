"""Small ONNX models with seeded weights. A capitalised method adds the operator of that name:

graph = OnnxGraph()
y = graph.Relu(graph.Conv(graph.input(1, 3, 8, 9), graph.weight(4, 3, 3, 2), strides=[2, 1]))
assert_converts(graph.save(tmp_path / "m.onnx", y), tmp_path / "m.tflite", graph.feeds)
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class OnnxGraph:
    def __init__(self, seed: int = 0, opset: int = 18) -> None:
        self.random = np.random.default_rng(seed)
        self.opsets = {"": opset}
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.feeds: dict[str, np.ndarray] = {}  # a value for each input

    def input(self, *shape: int | str, name: str = "", value: Any = None) -> str:
        """Normal float32 numbers, unless a value is given. A size in words needs a value."""
        name = name or f"x{len(self.inputs) or ''}"
        value = self.random.standard_normal(shape, np.float32) if value is None else value
        self.feeds[name] = value = np.asarray(value)
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, shape or value.shape))
        return name

    def constant(self, value: Any, name: str = "") -> str:
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        name = name or f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape: int, positive: bool = False, name: str = "") -> str:
        """Scaled so that a layer keeps the size of its values; or between 0.5 and 1.5."""
        if positive:
            values = self.random.uniform(0.5, 1.5, shape)
        else:
            values = self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        return self.constant(np.asarray(values, np.float32), name)

    def add(
        self,
        operator: str,
        *inputs: Any,
        outputs: int = 1,
        name: str = "",
        domain: str = "",
        **attributes: Any,
    ) -> Any:
        """An input is a value's name, None if left out, or a constant. Returns the output(s)."""
        name = name or f"{operator.lower()}{len(self.nodes)}"
        operands = [
            "" if given is None else given if isinstance(given, str) else self.constant(given)
            for given in inputs
        ]
        results = [f"{name}_out{index or ''}" for index in range(outputs)]
        self.opsets.setdefault(domain, 1)
        self.nodes.append(
            helper.make_node(operator, operands, results, name, domain=domain or None, **attributes)
        )
        return results[0] if outputs == 1 else results

    def __getattr__(self, operator: str) -> Any:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return functools.partial(self.add, operator)

    def model(self, *outputs: str) -> onnx.ModelProto:
        """With the outputs' types inferred, where ONNX can."""
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.initializers)
        opsets = [helper.make_opsetid(*pair) for pair in self.opsets.items()]
        version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 4)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version)
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        del model.graph.value_info[:]
        return model

    def save(self, path: Path, *outputs: str) -> Path:
        onnx.save(self.model(*outputs), path)
        return path
