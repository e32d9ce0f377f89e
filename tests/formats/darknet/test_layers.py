"""Each layer against OpenCV 4, or against NumPy where OpenCV lacks it or departs from Darknet."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.darknet_models import conv, tensors_of, write_darknet
from support.measure import assert_close
from support.program import convert, run_nnferry
from support.routes import assert_routes, opencv_outputs, operators_of
from support.runtimes import run_file

SHAPE = (1, 4, 12, 20)
AS_OPENCV = ("--bn-epsilon", "1e-6")
ANCHORS = "anchors=1,2,3.5,2,4,7,9,5,6,11 num=5 classes=3"
NORMALIZED = "batch_normalize=1 pad=1"
TWO_HEADS = [
    conv(8, 3, "mish", NORMALIZED),
    conv(8, 3, "leaky", f"{NORMALIZED} stride=2"),
    conv(16),
    f"yolo mask=3,4 {ANCHORS} scale_x_y=1.05 jitter=.3 nms_kind=greedynms",
    "route layers=-3",
    "upsample stride=2",
    "route layers=-1,0",
    conv(24),
    f"yolo mask=0,2,1 {ANCHORS} scale_x_y=1.2",
]
REGION = [conv(40, 3, more="pad=1"), f"region {ANCHORS} softmax=1 coords=4"]

IN_OPENCV = {
    "convolution": [conv(6, 3, "leaky", NORMALIZED), conv(5, 5, "swish", "stride=2 padding=1")],
    "even kernel": [conv(6, 2, "logistic", "pad=1 stride=3"), conv(3, 4, "tanh", "pad=1")],
    "groups": [conv(8, 3, "relu", f"{NORMALIZED} groups=2"), conv(8, 3, more="groups=8")],
    "ends in batch norm": [conv(3, 3, more=NORMALIZED)],
    "pool": [conv(3), "maxpool size=2 stride=2", "maxpool size=2 stride=1"],
    "odd pool": [conv(3), "maxpool size=3 stride=2 padding=0", "maxpool size=4 stride=3 padding=1"],
    "pyramid": [
        conv(2),
        "maxpool size=5 stride=1",
        "route layers=-2",
        "maxpool size=13 stride=1",
        "route layers=-1,-3,-4",
    ],
    "route group": [conv(9), "route layers=-1 groups=3 group_id=2"],
    "shortcut": [conv(5), conv(5, 3, more="pad=1"), "shortcut from=-2 activation=leaky"],
    "shortcut from more": [conv(7), conv(3), "shortcut from=0"],
    "shortcut from fewer": [conv(3), conv(7), "shortcut from=-2"],
    "shortcut alpha": [conv(3), conv(3), "shortcut from=-2 alpha=0.4"],
    "excitation": [conv(6), "avgpool", conv(6, 1, "logistic"), "scale_channels from=-3"],
    "spatial attention": [conv(6), conv(6, 1, "logistic"), "sam from=-2"],
    "upsample": [conv(2), "upsample stride=3"],
    "reorg": [conv(8), "reorg stride=2"],
    "wide reorg": [conv(16), "reorg stride=4"],
    "classifier": [conv(7), "avgpool", "softmax groups=1", "cost type=sse"],
    "crop": [conv(2), "crop crop_height=7 crop_width=10 flip=1"],
    "connected": [
        conv(3, 3, more="stride=2"),
        "connected output=9 inputs=135 activation=leaky",
        "dropout probability=.5",
        "connected output=5 inputs=9 activation=linear",
        "softmax",
    ],
    "two heads": TWO_HEADS,
    "new coordinates": [
        conv(16, 3, "logistic", "pad=1 stride=2"),
        f"yolo mask=1,4 {ANCHORS} scale_x_y=2.0 new_coords=1",
    ],
    "yolo thresholds": [conv(16), f"yolo mask=3,4 {ANCHORS} thresh=0.3 nms_threshold=0.35"],
    "region": REGION,
    "region thresholds": [REGION[0], f"{REGION[1]} thresh=.2 classfix=-1"],
}
# With flags: (sections, shape, outputs).
CUT_IN_OPENCV = {
    "heads of a batch": (TWO_HEADS, (3, 4, 8, 6), []),
    "region of a batch": (REGION, (2, 4, 5, 3), []),
    "inner tensors": (TWO_HEADS, SHAPE, ["conv_7", "conv_2", "leaky_2"]),
}
PEER_CASES = {name: (sections, SHAPE, []) for name, sections in IN_OPENCV.items()} | CUT_IN_OPENCV


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("darknet")
    jobs = {}
    for name, (sections, shape, outputs) in PEER_CASES.items():
        path = folder / f"{name}.cfg"
        jobs[name] = (
            path,
            path.with_suffix(".weights"),
            write_darknet(path, sections, shape),
            outputs,
        )
    results = opencv_outputs(4, folder, jobs.values())
    return {name: (*jobs[name], wanted) for name, wanted in zip(jobs, results, strict=True)}


@pytest.mark.parametrize("name", PEER_CASES)
def test_matches_opencv(judged, name):
    path, _, inputs, outputs, wanted = judged[name]
    shape = ",".join(map(str, inputs["data"].shape))
    cuts = [word for output in outputs for word in ("--output", output)]
    assert_routes(path, inputs, wanted, *AS_OPENCV, "--shape", shape, *cuts)


def test_decoded_boxes_match_in_opencv_5(judged, tmp_path):
    names = ["two heads", "new coordinates", "classifier", "reorg", "region"]
    jobs = []
    for name in names:
        path, _, inputs, _, wanted = judged[name]
        jobs.append(
            (convert(path, tmp_path / f"{name}.onnx", *AS_OPENCV), "", inputs, list(wanted))
        )
    for name, got in zip(names, opencv_outputs(5, tmp_path, jobs), strict=True):
        assert_close(got, judged[name][-1])


@pytest.mark.parametrize("ending", [".onnx", ".tflite"])
def test_heads_keep_free_sizes(judged, tmp_path, ending):
    path, _, inputs, _, wanted = judged["heads of a batch"]
    target = convert(path, tmp_path / f"m{ending}", *AS_OPENCV, "--shape", "n,4,height,width")
    assert_close(run_file(target, inputs), wanted)


def test_a_cut_input_keeps_the_weights_in_place(judged):
    path, _, _, _, wanted = judged["inner tensors"]
    for flags in ((), ("--shape", "leaky_2=1,8,6,10")):
        cut = ("--input", "leaky_2", "--output", "conv_2", *flags)
        got = run_nnferry(path, {"leaky_2": wanted["leaky_2"]}, *AS_OPENCV, *cut)
        assert_close(got["conv_2"], wanted["conv_2"])


def normalized(x, bias, scale, mean, variance):
    """With the default epsilon, along the last axis."""
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias


def dilated(x, bias, kernel):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (2, 2), (2, 2)]), (5, 5), (2, 3))
    taps = windows[:, :, ::3, ::2, ::2, ::2]
    return np.einsum("nchwyx,fcyx->nfhw", taps, kernel) + bias[:, None, None]


def averaged(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    return np.nanmean(sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2], (4, 5))


def softened(x):
    powers = np.exp(x.reshape(1, 3, -1) / 2)
    return (powers / powers.sum(2, keepdims=True)).reshape(x.shape)


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


ACTIVATIONS = {
    "relu6": lambda x: x.clip(0, 6),
    "hardtan": lambda x: x.clip(-1, 1),
    "relie": lambda x: np.maximum(x, 0.01 * x),
    "revleaky": lambda x: np.maximum(x, 0.1 * x),
    "ramp": lambda x: x.clip(0) + 0.1 * x,
    "elu": elu,
    "selu": lambda x: 1.0507 * elu(x, 1.6732),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hard_mish": lambda x: np.where(x > 0, x, np.where(x > -2, x * x / 2 + x, 0)),
    "gelu": lambda x: x / 2 * (1 + np.tanh(0.797885 * x + 0.035677 * x**3)),
}
IN_NUMPY = {
    **{name: ([f"activation activation={name}"], rule) for name, rule in ACTIVATIONS.items()},
    "batch norm": (
        ["batchnorm"],
        lambda x, *norm: np.moveaxis(normalized(np.moveaxis(x, 1, 3), *norm), 3, 1),
    ),
    "normalized connected": (
        ["connected output=5 inputs=960 batch_normalize=1 activation=linear"],
        lambda x, bias, matrix, *norm: normalized(x.reshape(1, -1) @ matrix.T, bias, *norm),
    ),
    "implicit knowledge": (
        [
            "activation activation=linear",
            "implicit_add filters=4",
            "implicit_mul filters=4",
            "implicit filters=4",
            "silence",
            "route layers=0",
            "shift_channels from=1",
            "control_channels from=2",
            "shortcut from=0",
            "shift_channels from=3",
        ],
        lambda x, shift, factor, other: (x + shift) * factor + x + other,
    ),
    "dilation": ([conv(3, 3, more="pad=1 dilation=2 stride_y=3 stride_x=2")], dilated),
    "average": (["local_avgpool size=3 stride=2"], averaged),
    "softmax": (["softmax groups=3 temperature=2"], softened),
    "reorg3d": (
        ["reorg3d stride=2"],
        lambda x: np.concatenate([x[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)], 1),
    ),
    "reverse reorg": (["reorg3d stride=2", "reorg stride=2 reverse=1"], lambda x: x),
    "upsample": (["upsample scale=0.5"], lambda x: x.repeat(2, 2).repeat(2, 3) / 2),
    "sampled shortcut": (
        ["dropout", "maxpool size=1 stride=2", "shortcut from=0 beta=3"],
        lambda x: 4 * x[:, :, ::2, ::2],
    ),
    "route groups": (
        ["dropout", "activation activation=relu", "route layers=1,0 groups=2 group_id=1"],
        lambda x: np.concatenate([x.clip(0)[:, 2:], x[:, 2:]], 1),
    ),
    "shortcuts": (["dropout", "dropout", "shortcut from=-1,-2"], lambda x: 3 * x),
    "scaled pixels": (
        ["dropout", "route layers=0 groups=4 group_id=1", "scale_channels from=0 scale_wh=1"],
        lambda x: x * x[:, 1:2],
    ),
    "plain crop": (["crop crop_height=5 crop_width=6 noadjust=1"], lambda x: x[:, :, 3:8, 7:13]),
}


@pytest.mark.parametrize("name", IN_NUMPY)
def test_matches_numpy(tmp_path, name):
    sections, rule = IN_NUMPY[name]
    x = write_darknet(tmp_path / "m.cfg", sections)["data"] * 3
    wanted = rule(x, *tensors_of(sections, x.shape[1])).astype(np.float32)
    assert_close(run_nnferry(tmp_path / "m.cfg", {"data": x}), [wanted])


def test_every_layer_is_reached():
    lists = [*IN_OPENCV.values(), *(sections for sections, _ in IN_NUMPY.values())]
    reached = {section.split()[0] for each in lists for section in each}
    assert reached - {"silence"} == operators_of("darknet")
