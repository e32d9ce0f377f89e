"""Models for the programs in examples/, each with an input and the output that NumPy gives."""

from pathlib import Path

import numpy as np

from support.caffe_models import Net, layer, noise
from support.onnx_models import OnnxGraph

Case = tuple[Path, np.ndarray, np.ndarray]


def soft_clip(folder: Path) -> Case:
    graph, x = OnnxGraph(), 5 * noise(2, 7)
    y = graph.add("SoftClip", graph.input(value=x), domain="com.example", limit=3.0)
    return graph.save(folder / "soft_clip.onnx", y), x, 3 * np.tanh(x / 3)


def filter_response_norm(folder: Path) -> Case:
    x, (gamma, beta, tau) = noise(2, 3, 4, 5), noise(3, 3)
    net = Net(layer("FRN", "frn_param { eps: 0.25 }"), {"x": x}, {"y": [gamma, beta, tau]})
    normal = x / np.sqrt((x * x).mean((2, 3), keepdims=True) + 0.25)
    y = np.maximum(normal * gamma[:, None, None] + beta[:, None, None], tau[:, None, None])
    return net.save(folder / "frn.prototxt"), x, y


def maxout(folder: Path) -> Case:
    path, x = folder / "maxout.pbtxt", noise(5, 12)
    path.write_text(
        """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
                  attr { key: "shape" value { shape { dim { size: -1 } dim { size: 12 } } } } }
           node { name: "y" op: "Maxout" input: "x" attr { key: "pieces" value { i: 3 } } }"""
    )
    return path, x, x.reshape(5, 4, 3).max(2)
