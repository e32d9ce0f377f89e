"""Layers that neither OpenCV 4 nor BVLC Caffe 1.0 can judge, against PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn import functional
from torchvision.ops import roi_pool

from support.caffe_layer_cases import OTHER, X, assert_every_route, single
from support.caffe_models import Net, layer, noise

pytestmark = pytest.mark.frameworks

REGIONS = np.array(
    [[0, 0, 0, 21, 17], [1, 4.2, 2.6, 12, 15], [1, 6, 6, 6, 6], [0, 15, -5, 40, 9]], np.float32
)


def bilinear(x, *size):
    return functional.interpolate(x, size, mode="bilinear", align_corners=True)


# Each function gets the inputs and then the blobs.
CASES = {
    "axpy": (
        single("Axpy", inputs=[noise(2, 6, 1, 1), X, OTHER]),
        lambda a, x, y: a * x + y,
    ),
    "axpy-flat": (
        single("Axpy", inputs=[noise(2, 6), X, OTHER]),
        lambda a, x, y: a[..., None, None] * x + y,
    ),
    "depthwise": (
        single(
            "ConvolutionDepthwise",
            "convolution",
            "num_output: 6 kernel_h: 3 kernel_w: 2 stride: 2 pad: 1",
            blobs=[(6, 1, 3, 2), (6,)],
        ),
        lambda x, w, b: functional.conv2d(x, w, b, 2, 1, groups=6),
    ),
    "upsample": (
        single("Upsample", "upsample", "scale: 3"),
        lambda x: functional.interpolate(x, scale_factor=3),
    ),
    "unpool": (
        Net(
            layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", tops="p mask")
            + layer("Upsample", "upsample_param { scale: 2 }", "p mask"),
            {"x": noise(2, 3, 10, 12)},
        ),
        lambda x: functional.max_unpool2d(*functional.max_pool2d(x, 2, return_indices=True), 2),
    ),
    "zoom": (single("Interp", "interp", "zoom_factor: 3"), lambda x: bilinear(x, 25, 31)),
    "shrink": (single("Interp", "interp", "shrink_factor: 3"), lambda x: bilinear(x, 3, 4)),
    "crop-and-zoom": (
        single("Interp", "interp", "zoom_factor: 2 pad_beg: -1 pad_end: -2"),
        lambda x: bilinear(x[..., 1:-2, 1:-2], 11, 15),
    ),
    "interp-like": (
        single("Interp", inputs=[X, noise(2, 1, 13, 4)]),
        lambda x, like: bilinear(x, *like.shape[2:]),
    ),
    "roi-pooling": (
        single(
            "ROIPooling",
            "roi_pooling",
            "pooled_h: 3 pooled_w: 2 spatial_scale: 0.5",
            inputs=[X, REGIONS],
        ),
        lambda x, regions: roi_pool(x, regions, (3, 2), 0.5),
    ),
    "partial-permute": (single("Permute", "permute", "order: 2"), lambda x: x.permute(2, 0, 1, 3)),
    "normalize": (
        single("Normalize", "norm", "channel_shared: false", blobs=[(6,)]),
        lambda x, scale: functional.normalize(x, dim=(1, 2, 3)) * scale[:, None, None],
    ),
    "leaky-relu6": (
        single("ReLU6", "relu6", "negative_slope: 0.1", inputs=[X * 4]),
        lambda x: functional.leaky_relu(x, 0.1).clamp(max=6),
    ),
    "floor-pool": (
        single("Pooling", "pooling", "kernel_size: 2 stride: 2 round_mode: FLOOR"),
        lambda x: functional.max_pool2d(x, 2),
    ),
    "stochastic-pool": (
        single("Pooling", "pooling", "pool: STOCHASTIC kernel_size: 3", inputs=[np.abs(X)]),
        lambda x: functional.avg_pool2d(x * x, 3, 1) / functional.avg_pool2d(x, 3, 1),
    ),
    "clip": (single("Clip", "clip", "min: -1 max: 2"), lambda x: x.clamp(-1, 2)),
    "swish": (single("Swish"), functional.silu),
    "steep-swish": (single("Swish", "swish", "beta: 1.5"), lambda x: x * torch.sigmoid(1.5 * x)),
    "mish": (single("Mish"), functional.mish),
}


@pytest.mark.parametrize("name", CASES)
def test_layer_matches_pytorch(tmp_path, name):
    net, function = CASES[name]
    operands = [*net.inputs.values(), *net.weights.get("y", [])]
    wanted = function(*map(torch.from_numpy, operands)).numpy()
    assert_every_route(net, net.save(tmp_path / "m.prototxt"), {"y": wanted})
