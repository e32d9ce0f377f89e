"""ONNX models of any size, whose weights go straight to a file beside them."""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from support.onnx_models import OnnxGraph

TOKENS, HEAD_SIZE = 8, 64


class StreamedGraph(OnnxGraph):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.data = path.with_name(f"{path.name}.data")
        self.data.write_bytes(b"")

    def stored(self, *shape: int) -> tuple[str, int]:
        """The name and offset of a new tensor of zeroes, which take no room until written."""
        offset, length = self.data.stat().st_size, 4 * int(np.prod(shape))
        with self.data.open("r+b") as file:
            file.truncate(offset + length)
        tensor = TensorProto(
            name=f"stored{len(self.initializers)}",
            dims=shape,
            data_type=TensorProto.FLOAT,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in {"location": self.data.name, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.initializers.append(tensor)
        return tensor.name, offset

    def put(self, offset: int, values: np.ndarray) -> None:
        with self.data.open("r+b") as file:
            file.seek(offset)
            file.write(values.data)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        """As PyTorch exports it, so that TFLite wants the weights transposed."""
        name, offset = self.stored(inputs, outputs)
        weights = self.random.random((inputs, outputs), np.float32)
        weights -= 0.5
        weights *= (12 / inputs) ** 0.5
        self.put(offset, weights)
        return self.Add(self.MatMul(x, name), self.weight(outputs))


def transformer(path: Path, layers: int, width: int) -> dict[str, np.ndarray]:
    """Writes an encoder of 48 * layers * width^2 bytes, and returns its inputs."""
    graph = StreamedGraph(path)
    graph.opsets[""] = 20

    def normalized(x: str) -> str:
        return graph.LayerNormalization(x, graph.weight(width, positive=True), graph.weight(width))

    def heads(x: str, order: list[int]) -> str:
        split = graph.Reshape(graph.linear(x, width, width), [1, TOKENS, -1, HEAD_SIZE])
        return graph.Transpose(split, perm=order)

    x = graph.input(1, TOKENS, width)
    for _ in range(layers):
        y = normalized(x)
        scores = graph.MatMul(heads(y, [0, 2, 1, 3]), heads(y, [0, 2, 3, 1]))
        weights = graph.Softmax(graph.Mul(scores, HEAD_SIZE**-0.5), axis=-1)
        y = graph.Transpose(graph.MatMul(weights, heads(y, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = graph.Add(x, graph.linear(graph.Reshape(y, [1, TOKENS, width]), width, width))
        y = graph.Gelu(graph.linear(normalized(x), width, 4 * width))
        x = graph.Add(x, graph.linear(y, 4 * width, width))
    graph.save(path, normalized(x))
    return graph.feeds
