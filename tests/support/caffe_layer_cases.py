"""Every Caffe layer with varied settings, sorted by who can judge it."""

import itertools
from pathlib import Path

import numpy as np

from support.caffe_models import Net, layer, noise, run_in
from support.measure import assert_close
from support.program import convert, run_nnferry
from support.runtimes import Arrays, run_file

X = noise(2, 6, 9, 11, low=-3, high=3)
POSITIVE = noise(2, 6, 9, 11, low=0.1, high=3)
OTHER = noise(2, 6, 9, 11, low=-2, high=2)

# Both have the layer and agree; OpenCV lacks it or differs; only OpenCV has the fork's layer.
COMMON: dict[str, Net] = {}
BVLC: dict[str, Net] = {}
FORKS: dict[str, Net] = {}


def single(kind, group="", settings="", inputs=(X,), blobs=(), tops="y") -> Net:
    """One layer. A blob is an array or a shape."""
    named = {f"x{index}": value for index, value in enumerate(inputs)}
    text = layer(kind, f"{group}_param {{ {settings} }}" if group else "", " ".join(named), tops)
    arrays = [blob if isinstance(blob, np.ndarray) else noise(*blob) for blob in blobs]
    return Net(text, named, {tops.split()[0]: arrays} if arrays else {}, tops.split())


def add(cases, kind, group="", settings="", **details) -> None:
    name = f"{kind}-{sum(name.startswith(kind + '-') for name in (*COMMON, *BVLC, *FORKS))}"
    cases[name] = single(kind, group, settings, **details)


for cases, kind, settings, blobs in [
    (COMMON, "Convolution", "num_output: 4 kernel_size: 3 pad: 1 stride: 2", [(4, 6, 3, 3), (4,)]),
    (COMMON, "Convolution", "num_output: 9 kernel_size: 1 group: 3", [(9, 2, 1, 1), (9,)]),
    (
        COMMON,
        "Convolution",
        "num_output: 4 kernel_h: 3 kernel_w: 2 pad_h: 2 pad_w: 0 stride_h: 1 stride_w: 3",
        [(4, 6, 3, 2), (4,)],
    ),
    (
        COMMON,
        "Convolution",
        "num_output: 12 group: 6 kernel_size: [2, 3] dilation: [3, 2] pad: [0, 2] bias_term: false",
        [(12, 1, 2, 3)],
    ),
    (
        COMMON,
        "Deconvolution",
        "num_output: 4 kernel_size: 4 stride: 2 pad: 1",
        [(6, 4, 4, 4), (4,)],
    ),
    (
        COMMON,
        "Deconvolution",
        "num_output: 4 group: 2 kernel_h: 3 kernel_w: 2 stride_h: 2 stride_w: 3 bias_term: false",
        [(6, 2, 3, 2)],
    ),
    (
        BVLC,
        "Deconvolution",
        "num_output: 6 group: 3 kernel_size: 3 dilation: 2 stride: 2 pad: 1",
        [(6, 2, 3, 3), (6,)],
    ),
    (BVLC, "Convolution", "num_output: 4 axis: 2 kernel_size: 3 stride: 2", [(4, 9, 3), (4,)]),
    (BVLC, "Im2col", "kernel_h: 2 kernel_w: 3 stride: 2 pad: 1", []),
]:
    add(cases, kind, "convolution", settings, blobs=blobs)
add(
    BVLC,
    "Convolution",
    "convolution",
    "num_output: 3 kernel_size: [1, 2, 3] pad: [0, 1, 1]",
    inputs=[noise(1, 2, 4, 5, 6)],
    blobs=[(3, 2, 1, 2, 3), (3,)],
)
add(
    BVLC,
    "Convolution",
    "convolution",
    "num_output: 3 kernel_size: 2",
    inputs=[X, OTHER],
    blobs=[(3, 6, 2, 2), (3,)],
    tops="y z",
)

for cases, settings, blobs in [
    (COMMON, "num_output: 5", [(5, 594), (5,)]),
    (COMMON, "num_output: 5 axis: 2 bias_term: false", [(5, 99)]),
    (BVLC, "num_output: 5 axis: -1 transpose: true", [(11, 5), (5,)]),
]:
    add(cases, "InnerProduct", "inner_product", settings, blobs=blobs)

for method, window in itertools.product(
    ("MAX", "AVE"),
    (
        "kernel_size: 2 stride: 2",
        "kernel_size: 3 stride: 2 pad: 1",
        "kernel_size: 4 stride: 3 pad: 2",
        "kernel_size: 2 stride: 2 pad: 1",  # drops a last window
        "kernel_h: 4 kernel_w: 2 stride_h: 2 stride_w: 1 pad_h: 1 pad_w: 0",
        "global_pooling: true",
    ),
):
    add(COMMON, "Pooling", "pooling", f"pool: {method} {window}")
    add(BVLC, "Pooling", "pooling", f"pool: {method} {window}", inputs=[noise(1, 2, 8, 12)])
add(BVLC, "Pooling", "pooling", "pool: AVE kernel_size: 10 stride: 4")  # larger than its bottom
add(BVLC, "Pooling", "pooling", "kernel_size: 1 stride: 2", inputs=[noise(1, 2, 4, 5)])
add(BVLC, "Pooling", "pooling", "kernel_size: 3 stride: 2 pad: 1", tops="y mask")
add(FORKS, "Pooling", "pooling", "kernel_size: 2 stride: 2 ceil_mode: false")
add(FORKS, "Pooling", "pooling", "pool: AVE kernel_size: 4 stride: 2 pad: 1 ceil_mode: false")
for settings in ("pyramid_height: 1", "pyramid_height: 3", "pyramid_height: 2 pool: AVE"):
    add(BVLC, "SPP", "spp", settings, inputs=[noise(2, 3, 13, 16)])

for cases, kind, group, settings in [
    (COMMON, "ReLU", "", ""),
    (COMMON, "ReLU", "relu", "negative_slope: 0.3"),
    (COMMON, "Sigmoid", "", ""),
    (COMMON, "TanH", "", ""),
    (COMMON, "AbsVal", "", ""),
    (COMMON, "BNLL", "", ""),
    (COMMON, "ELU", "elu", "alpha: 0.7"),
    (COMMON, "Dropout", "dropout", "dropout_ratio: 0.3"),
    (COMMON, "Power", "power", "scale: -2 shift: 1"),
    (COMMON, "Power", "power", "power: 2 scale: 0.5"),
    (COMMON, "Power", "power", "power: -0.75 scale: 0.5 shift: 2"),
    (BVLC, "Power", "power", "power: 3"),
    (BVLC, "Power", "power", "power: 0 shift: 2"),
    (COMMON, "Exp", "", ""),
    (COMMON, "Exp", "exp", "base: 2 scale: 0.5 shift: -1"),
    (BVLC, "Log", "log", "shift: 4"),
    (BVLC, "Log", "log", "base: 10 scale: 2 shift: 7"),
    (BVLC, "Threshold", "threshold", "threshold: 0.5"),
    (COMMON, "Softmax", "", ""),
    (COMMON, "Softmax", "softmax", "axis: -1"),
    (COMMON, "Softmax", "softmax", "axis: 2"),
    (COMMON, "LRN", "lrn", "local_size: 5 alpha: 0.5 beta: 0.75"),
    (BVLC, "LRN", "lrn", "local_size: 3 alpha: 2 beta: 0.6 k: 2"),
    (COMMON, "LRN", "lrn", "local_size: 3 alpha: 2 beta: 0.6 norm_region: WITHIN_CHANNEL"),
    (BVLC, "LRN", "lrn", "local_size: 5 k: 3 norm_region: WITHIN_CHANNEL"),
    (COMMON, "MVN", "", ""),
    (BVLC, "MVN", "mvn", "across_channels: true eps: 0.5"),
    (COMMON, "MVN", "mvn", "normalize_variance: false"),
    (COMMON, "Flatten", "", ""),
    (COMMON, "Flatten", "flatten", "axis: 1 end_axis: 2"),
    (COMMON, "Flatten", "flatten", "axis: -2"),
    (COMMON, "Reshape", "reshape", "shape { dim: 0 dim: -1 dim: 3 }"),
    (COMMON, "Reshape", "reshape", "shape { dim: 2 dim: 3 } axis: 1 num_axes: 1"),
    (BVLC, "Reshape", "reshape", "shape { dim: 1 } axis: -1 num_axes: 0"),
    (BVLC, "Reshape", "reshape", "shape { dim: 0 dim: -1 dim: 1 } axis: -3"),
    (BVLC, "Tile", "tile", "tiles: 3"),
    (BVLC, "Tile", "tile", "axis: -1 tiles: 2"),
    (BVLC, "Reduction", "reduction", "axis: 1 coeff: 0.5"),
    (BVLC, "Reduction", "reduction", "operation: ASUM axis: 2"),
    (BVLC, "Reduction", "reduction", "operation: SUMSQ"),
    (BVLC, "Reduction", "reduction", "operation: MEAN axis: -1"),
    (FORKS, "Permute", "permute", "order: 0 order: 2 order: 3 order: 1"),
    (FORKS, "Permute", "permute", "order: 1 order: 0 order: 3 order: 2"),
    (FORKS, "ShuffleChannel", "shuffle_channel", "group: 2"),
    (FORKS, "ShuffleChannel", "shuffle_channel", "group: 3"),
    (FORKS, "Interp", "interp", "height: 14 width: 5"),
    (FORKS, "Dropout", "dropout", "dropout_ratio: 0.25 scale_train: false"),
]:
    add(cases, kind, group, settings)
add(FORKS, "ReLU6", inputs=[X * 4])
add(COMMON, "PReLU", blobs=[(6,)])
add(BVLC, "PReLU", "prelu", "channel_shared: true", blobs=[()])
for settings in ("", "top_k: 3", "top_k: 2 out_max_val: true", "axis: 1", "axis: -1 top_k: 2"):
    add(BVLC, "ArgMax", "argmax", settings, inputs=[X.round()])  # rounded, to have ties
add(BVLC, "ArgMax", "argmax", "axis: 2 out_max_val: true")

for cases, settings, weight in [
    (COMMON, "", 1),
    (COMMON, "use_global_stats: true eps: 0.1", 999.9),
    (BVLC, "eps: 0.5", 0),
    (BVLC, "use_global_stats: false", 1),
]:
    factor = np.array([weight], np.float32)
    sums = [noise(6) * max(weight, 1), noise(6, low=0.5, high=2) * max(weight, 1), factor]
    add(cases, "BatchNorm", "batch_norm", settings, blobs=sums)

for axis, count in [(1, 1), (0, 1), (2, 1), (-1, 1), (0, 2), (1, 2), (1, -1), (0, -1), (2, 0)]:
    sizes = X.shape[axis % 4 :] if count < 0 else X.shape[axis % 4 :][:count]
    settings = f"axis: {axis} num_axes: {count}"
    cases = COMMON if (axis, count) == (1, 1) else BVLC
    add(cases, "Scale", "scale", settings, blobs=[sizes])
    add(cases, "Scale", "scale", f"{settings} bias_term: true", blobs=[sizes, noise(*sizes, low=0)])
    add(cases, "Scale", "scale", f"axis: {axis}", inputs=[X, noise(*sizes)])
    add(
        BVLC,
        "Scale",
        "scale",
        f"axis: {axis} bias_term: true",
        inputs=[X, noise(*sizes, low=0)],
        blobs=[sizes],
    )
    add(BVLC, "Bias", "bias", settings, blobs=[sizes])
    add(BVLC, "Bias", "bias", f"axis: {axis}", inputs=[X, noise(*sizes)])

for settings in ("", "operation: PROD", "operation: MAX", "coeff: 1 coeff: -1 coeff: 0.5"):
    add(COMMON, "Eltwise", "eltwise", settings, inputs=[X, OTHER, POSITIVE])
add(COMMON, "Eltwise", "eltwise", "coeff: -1 coeff: 2", inputs=[X, OTHER])
add(COMMON, "Concat", inputs=[X, noise(2, 3, 9, 11)])
add(COMMON, "Concat", "concat", "axis: -1", inputs=[X, noise(2, 6, 9, 2), OTHER])
add(BVLC, "Concat", "concat", "concat_dim: 0", inputs=[X, OTHER])
add(BVLC, "Split", tops="y z")
add(BVLC, "Slice", tops="y z w")
add(BVLC, "Slice", "slice", "axis: -1 slice_point: 2 slice_point: 7", tops="y z w")
add(BVLC, "Slice", "slice", "slice_dim: 2 slice_point: 4", tops="y z")
COMMON["Slice-swapped"] = Net(
    layer("Slice", "slice_param { axis: 2 slice_point: 2 }", tops="a b")
    + layer("Concat", "concat_param { axis: 2 }", "b a"),
    {"x": X},
)
for settings in ("", "offset: 2", "axis: 1 offset: [1, 0, 3]", "axis: -1 offset: 4"):
    add(COMMON, "Crop", "crop", settings, inputs=[X, noise(2, 4, 5, 7)])

INDICES = np.array([[1, 0, 4], [2, 2, 3]], np.float32)
add(BVLC, "Embed", "embed", "num_output: 4 input_dim: 5", inputs=[INDICES], blobs=[(5, 4), (4,)])
add(BVLC, "BatchReindex", inputs=[X, np.array([1, 1, 0], np.float32)])
add(BVLC, "Filter", inputs=[noise(4, 3), np.array([[0], [1], [0], [2]], np.float32)])
BVLC["Parameter-0"] = Net(
    layer("Parameter", "parameter_param { shape { dim: 2 dim: 3 } }", "", "p")
    + layer("Eltwise", "", "x p"),
    {"x": noise(2, 3)},
    {"p": [noise(2, 3, low=0)]},
)
BVLC["DummyData-0"] = Net(
    layer(
        "DummyData", "dummy_data_param { shape { dim: [2, 3] } data_filler { value: 2 } }", "", "d"
    )
    + layer("Concat", "", "x d"),
    {"x": noise(2, 3)},
)
BVLC["Deconvolution-bilinear"] = Net(
    layer(
        "Deconvolution",
        "param { lr_mult: 0 } convolution_param { num_output: 6 group: 6 kernel_size: 4 stride: 2 "
        'pad: 1 bias_term: false weight_filler { type: "bilinear" } }',
    ),
    {"x": X},
)

STEPS = noise(5, 2, 3, 2)
RESTARTS = np.array([[0, 0], [1, 1], [0, 1], [1, 1], [1, 0]], np.float32)
for (kind, gates), has_static, is_exposed in itertools.product(
    (("LSTM", 16), ("RNN", 4)), (False, True), (False, True)
):
    states = [noise(1, 2, 4), noise(1, 2, 4, low=0)][: 1 + (kind == "LSTM")] * is_exposed
    flags = np.concatenate([np.full((1, 2), is_exposed, np.float32), RESTARTS[1:]])
    blobs = [(gates, 6), (gates,), *[(gates, 7)] * has_static, (gates, 4)]
    add(
        BVLC,
        kind,
        "recurrent",
        f"num_output: 4 expose_hidden: {str(is_exposed).lower()}",
        inputs=[STEPS, flags, *[noise(2, 7)] * has_static, *states],
        blobs=blobs + [noise(4, 4, low=0), noise(4, low=0)] * (kind == "RNN"),
        tops=" ".join(["y", "h", "c"][: 1 + len(states)]),
    )
for kind, blobs in (
    ("LSTM", [noise(16, 6), noise(16), noise(16, 4)]),
    ("RNN", [noise(4, 6), noise(4), noise(4, 4), noise(4, 4, low=0), noise(4, low=0)]),
):
    BVLC[f"{kind}-continuous"] = Net(
        layer(
            "DummyData",
            "dummy_data_param { shape { dim: [5, 2] } data_filler { value: 1 } }",
            "",
            "d",
        )
        + layer(kind, "recurrent_param { num_output: 4 }", "x d"),
        {"x": STEPS},
        {"y": blobs},
    )

for across, shared in (("true", "true"), ("false", "true"), ("false", "false")):
    settings = f"across_spatial: {across} channel_shared: {shared} eps: 0.5"
    add(FORKS, "Normalize", "norm", settings, blobs=[(1,) if shared == "true" else (6,)])
for settings in (
    "min_size: 30 clip: false variance: 0.2",
    "min_size: 10.5 max_size: 45 aspect_ratio: [2, 3] clip: true variance: [0.1, 0.1, 0.2, 0.2]",
    "min_size: [8, 20] max_size: [16, 33] aspect_ratio: [2, 1, 2] flip: false clip: false "
    "step: 7 offset: 0.25 variance: [0.1, 0.2, 0.3, 0.4]",
    "min_size: 30 step_h: 5 step_w: 9 clip: false variance: 0.1",
):
    add(FORKS, "PriorBox", "prior_box", settings, inputs=[noise(1, 2, 3, 5), noise(1, 3, 40, 64)])


def save_and_run(cases: dict[str, Net], environment: str, folder: Path) -> dict:
    """Each case's file, and what the peer makes of it."""
    paths = [net.save(folder / f"{name}.prototxt") for name, net in cases.items()]
    jobs = [
        (path, net.inputs, net.outputs) for path, net in zip(paths, cases.values(), strict=True)
    ]
    return dict(zip(cases, zip(paths, run_in(environment, jobs), strict=True), strict=True))


def assert_every_route(net: Net, path: Path, wanted: Arrays, *flags: str) -> None:
    """`nnferry run`, ONNX Runtime and LiteRT all give what the peer gave."""
    assert_close(run_nnferry(path, net.inputs, *flags), wanted)
    for ending in (".onnx", ".tflite"):
        assert_close(run_file(convert(path, path.with_suffix(ending), *flags), net.inputs), wanted)
