"""Run MediaPipe's face mesh on the 192 x 192 pixels in FOLDER/pixels.npy, in its own environment.

It leaves the model in FOLDER/mesh.tflite, and its first six outputs in FOLDER/landmarks.npz.
"""

import shutil
import sys
from pathlib import Path

import mediapipe
import numpy as np
from mediapipe.python.solution_base import SolutionBase

MODEL = (
    Path(mediapipe.__file__).parent / "modules/face_landmark/face_landmark_with_attention.tflite"
)
COUNTS = (468, 80, 71, 71, 5, 5)


def node(kind, links, options=""):
    settings = (
        f"options {{ [mediapipe.{kind}CalculatorOptions.ext] {{ {options} }} }}" if options else ""
    )
    return f'node {{ calculator: "{kind}Calculator" {links} {settings} }}'


def graph_text():
    parts = range(len(COUNTS))
    lines = [
        'input_stream: "image"',
        *(f'output_stream: "points{i}"' for i in parts),
        node(
            "ImageToTensor",
            'input_stream: "IMAGE:image" output_stream: "TENSORS:x"',
            "output_tensor_width: 192 output_tensor_height: 192 "
            "output_tensor_float_range { min: 0 max: 1 }",
        ),
        node("TfLiteCustomOpResolver", 'output_side_packet: "OP_RESOLVER:operators"'),
        node(
            "Inference",
            'input_stream: "TENSORS:x" output_stream: "TENSORS:y" '
            'input_side_packet: "OP_RESOLVER:operators"',
            f'model_path: "{MODEL}" delegate {{ tflite {{}} }}',
        ),
    ]
    for i, count in enumerate(COUNTS):
        lines.append(
            node(
                "TensorsToLandmarks",
                f'input_stream: "TENSORS:y{i}" output_stream: "LANDMARKS:points{i}"',
                f"num_landmarks: {count}",
            )
        )
    ranges = " ".join(f"ranges {{ begin: {i} end: {i + 1} }}" for i in parts)
    links = " ".join(f'output_stream: "y{i}"' for i in parts)
    split = f"options {{ [mediapipe.SplitVectorCalculatorOptions.ext] {{ {ranges} }} }}"
    return "\n".join([*lines, node("SplitTensorVector", f'input_stream: "y" {links} {split}')])


if __name__ == "__main__":
    from google.protobuf import text_format
    from mediapipe.calculators.core import split_vector_calculator_pb2  # noqa: F401
    from mediapipe.framework.calculator_pb2 import CalculatorGraphConfig

    folder = Path(sys.argv[1])
    shutil.copy(MODEL, folder / "mesh.tflite")
    with SolutionBase(
        graph_config=text_format.Parse(graph_text(), CalculatorGraphConfig())
    ) as graph:
        results = graph.process(np.load(folder / "pixels.npy"))
    lists = [getattr(results, f"points{i}").landmark for i in range(len(COUNTS))]
    np.savez(folder / "landmarks.npz", *([(point.x, point.y) for point in each] for each in lists))
