"""Seeded weights for the corpus's topologies, and their comparison with OpenCV 4."""

import math
import shutil
from pathlib import Path

import numpy as np

from support.caffe_models import Weights, caffemodel, parse_prototxt, run_in, seeded, succeeded
from support.corpus import description, model_of
from support.measure import assert_close
from support.program import run_nnferry
from support.vision_models import example_input


def setting(group: dict, name: str, default=None):
    return group.get(name, [default])[0]


def pair(group: dict, name: str, default: int) -> np.ndarray:
    both = setting(group, "kernel_size" if name == "kernel" else name, default)
    return np.array([int(setting(group, f"{name}_{axis}", both)) for axis in "hw"])


def windowed(size: np.ndarray, group: dict, rounding) -> np.ndarray:
    span = (pair(group, "kernel", 1) - 1) * int(setting(group, "dilation", 1)) + 1
    reach = size + 2 * pair(group, "pad", 0) - span
    return rounding(reach / pair(group, "stride", 1)).astype(int) + 1


def seeded_weights(text: str, input_name: str, input_shape: list[int]) -> Weights:
    """Follows channels and sizes through the layers of image classifiers and SSD."""
    net = parse_prototxt(text)
    blobs = {input_name: (input_shape[1], np.array(input_shape[2:]))}
    weights: Weights = {}
    for layer in net.get("layer") or net["layers"]:
        if "bottom" not in layer:
            continue
        kind, name = layer["type"][0].replace("_", "").lower(), layer["name"][0]
        channels, size = blobs[layer["bottom"][0]]
        random = seeded(name)

        def around(centre, reach, *shape, random=random):
            return centre + reach * (2 * random.random(shape, np.float32) - 1)

        if kind in ("convolution", "innerproduct"):
            group = setting(layer, "convolution_param") or layer["inner_product_param"][0]
            shape = [channels * int(size.prod())]
            if kind == "convolution":
                shape = [channels // int(setting(group, "group", 1)), *pair(group, "kernel", 1)]
            size = windowed(size, group, np.floor) if kind == "convolution" else np.ones(2, int)
            channels = int(group["num_output"][0])
            weights[name] = [around(0, math.sqrt(4.5 / math.prod(shape)), channels, *shape)]
            if name.endswith("mbox_conf"):  # so that some scores pass the threshold
                weights[name][0] *= 10
            if setting(group, "bias_term") != "false":
                weights[name].append(around(0, 0.05, channels))
        elif kind == "pooling":
            group = layer["pooling_param"][0]
            size = windowed(size, group, np.floor if "ceil_mode" in group else np.ceil)
            size = np.ones(2, int) if setting(group, "global_pooling") == "true" else size
        elif kind == "batchnorm":
            sums = [around(0, 0.3, channels), around(3, 1, channels)]
            weights[name] = [*sums, np.array([3], np.float32)]
        elif kind == "scale":
            has_bias = setting(setting(layer, "scale_param", {}), "bias_term") == "true"
            weights[name] = [around(1, 0.2, channels), around(0, 0.1, channels)][: 1 + has_bias]
        elif kind == "concat":
            channels = sum(blobs[bottom][0] for bottom in layer["bottom"])
        blobs[layer["top"][0]] = (channels, size)
    return weights


def assert_topology_matches_opencv(case: str, folder: Path) -> None:
    """Compares the outputs, and what feeds a last Softmax or detection head, which hide errors."""
    about = description(case)
    ((name, shape),) = [(spec["name"], [1, *spec["shape"][1:]]) for spec in about["inputs"]]
    path = Path(shutil.copy(model_of(case), folder / "m.prototxt"))
    text = path.read_text()
    path.with_suffix(".caffemodel").write_bytes(caffemodel(seeded_weights(text, name, shape)))
    net = parse_prototxt(text)
    layers = net.get("layer") or net["layers"]
    writers = {top: layer["name"][0] for layer in layers for top in layer["top"]}
    blobs = list(dict.fromkeys([*about["outputs"], *layers[-1]["bottom"]]))
    inputs = {name: example_input(size=shape[2])}
    (result,) = run_in("opencv4", [(path, inputs, [writers[blob] for blob in blobs])])
    flags = [word for blob in blobs for word in ("--output", blob)]
    got = run_nnferry(path, inputs, "--shape", ",".join(map(str, shape)), *flags)
    wanted = dict(zip(blobs, succeeded(result).values(), strict=True))
    assert all(np.ptp(value) > 1e-4 for value in wanted.values())
    assert_close(got, wanted)
    path.with_suffix(".caffemodel").unlink()
