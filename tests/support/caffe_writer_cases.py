"""ONNX graphs that Caffe has no single layer for, sorted by who can run what is written."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from support.caffe_models import noise, run_in
from support.program import convert
from support.runtimes import run_onnx

X = (2, 4, 7, 10)
# The layers of BVLC Caffe that OpenCV has too; those it lacks; the forks', which only it has.
PLAIN: dict[str, tuple] = {}
BVLC_ONLY: dict[str, tuple] = {}
FORKED: dict[str, tuple] = {}


def add(cases, name, body, x=X, **constants):
    """`body` makes y from x. A tuple stands for noise of that shape, and a list for its numbers."""
    cases[f"{name}-{len(cases)}"] = (body, x, constants)


for pads, strides in itertools.product(
    ([0, 0, 1, 1], [2, 0, 0, 1], [1, 1, 1, 1]), ([1, 1], [2, 3])
):
    window = f"pads = {pads}, strides = {strides}"
    add(PLAIN, "conv", f"y = Conv <{window}> (x, w, b)", w=(3, 4, 3, 3), b=(3,))
    add(PLAIN, "deconv", f"y = ConvTranspose <{window}, group = 2> (x, w)", w=(4, 3, 3, 4))
    for ceil in (0, 1):
        pool = f"{window}, kernel_shape = [3, 3], ceil_mode = {ceil}"
        add(PLAIN, "max-pool", f"y = MaxPool <{pool}> (x)")
        for counts in (0, 1):
            add(PLAIN, "mean-pool", f"y = AveragePool <{pool}, count_include_pad = {counts}> (x)")
add(PLAIN, "darknet-pool", "y = MaxPool <kernel_shape = [2, 2], pads = [0, 0, 1, 1]> (x)")
add(PLAIN, "sparse-pool", "y = MaxPool <kernel_shape = [1, 1], strides = [2, 2]> (x)")
add(PLAIN, "conv-1d", "y = Conv <pads = [2, 0], dilations = [2]> (x, w)", (2, 4, 9), w=(3, 4, 2))
add(
    PLAIN,
    "dilated-deconv",
    "y = ConvTranspose <dilations = [2, 3], strides = [2, 1]> (x, w)",
    w=(4, 3, 3, 2),
)
add(
    PLAIN,
    "extended-deconv",
    "y = ConvTranspose <strides = [2, 2], output_padding = [1, 1]> (x, w, b)",
    w=(4, 3, 2, 2),
    b=(3,),
)
add(PLAIN, "dense", "f = Flatten (x) y = Gemm <transB = 1> (f, w, b)", w=(5, 280), b=(5,))
add(PLAIN, "dense-last-axis", "y = MatMul (x, w)", w=(10, 3))

for mode, rule, scales in [
    ("nearest", 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"', [2, 2]),
    ("nearest", 'coordinate_transformation_mode = "asymmetric"', [3, 2]),
    ("nearest", 'coordinate_transformation_mode = "half_pixel"', [1, 4]),
    ("linear", 'coordinate_transformation_mode = "half_pixel"', [2, 3]),
    ("linear", 'coordinate_transformation_mode = "asymmetric"', [4, 1]),
    ("linear", 'coordinate_transformation_mode = "half_pixel"', [1.5, 0.7]),
]:
    body = f'y = Resize <mode = "{mode}", {rule}> (x, , s)'
    add(PLAIN, "resize", body, s=[1.0, 1.0, *map(float, scales)])
for mode in ("constant", "edge", "reflect"):
    add(PLAIN, "pad", f'y = Pad <mode = "{mode}"> (x, p)', p=[0, 0, 1, 2, 0, 0, 3, 0])
add(PLAIN, "pad-channels", "y = Pad (x, p)", p=[0, 1, 0, 1, 0, 2, 0, 0])
add(PLAIN, "slice", "y = Slice (x, s, e, a)", s=[1, 2], e=[3, 10], a=[1, 3])
add(PLAIN, "slice-steps", "y = Slice (x, s, e, a, t)", s=[1, 0], e=[7, 9], a=[2, 3], t=[2, 3])
add(PLAIN, "split", "a, y = Split <axis = 1> (x, s)", s=[1, 3])
for mode in ("DCR", "CRD"):
    add(
        PLAIN,
        "depth-to-space",
        f'y = DepthToSpace <blocksize = 2, mode = "{mode}"> (x)',
        (1, 8, 3, 5),
    )
add(PLAIN, "space-to-depth", "y = SpaceToDepth <blocksize = 2> (x)", (1, 3, 4, 6))

for operator in ("HardSwish", "HardSigmoid", "Mish", "Selu", "Softsign", "Neg", "Softplus"):
    add(PLAIN, operator, f"y = {operator} (x)")
for low, high in ((0.0, 6.0), (-1.5, 2.0), (-1e6, 1.0)):
    add(PLAIN, "clip", "y = Clip (x, l, h)", l=low, h=high)
add(PLAIN, "silu", "s = Sigmoid (x) y = Mul (x, s)")
add(PLAIN, "prelu", "y = PRelu (x, s)", s=(4, 1, 1))
add(PLAIN, "prelu-by-column", "y = PRelu (x, s)", s=(10,))
add(PLAIN, "softmax", "y = Softmax <axis = 2> (x)")
add(PLAIN, "lrn", "y = LRN <size = 3, alpha = 0.5, beta = 0.6> (x)")
add(BVLC_ONLY, "log-softmax", "y = LogSoftmax <axis = 1> (x)")
add(PLAIN, "instance-norm", "y = InstanceNormalization (x, s, b)", s=(4,), b=(4,))
for operator in ("Add", "Sub", "Mul", "Max", "Min"):
    add(PLAIN, operator, f"t = Tanh (x) s = Neg (t) y = {operator} (s, x)")
    add(PLAIN, operator, f"g = GlobalAveragePool (x) y = {operator} (x, g)")
    cases = BVLC_ONLY if operator in ("Max", "Min") else PLAIN
    for shape in ((4, 1, 1), (10,), (4, 1, 10)):
        add(cases, operator, f"y = {operator} (c, x)", c=shape)
add(PLAIN, "divide", "e = Exp (x) y = Div (x, e)")
add(PLAIN, "conv-then-columns", "c = Conv (x, w) y = Mul (c, s)", w=(10, 4, 1, 1), s=(10,))
add(BVLC_ONLY, "constant-part", "y = Concat <axis = 1> (x, c)", c=(2, 1, 7, 10))
add(BVLC_ONLY, "many-copies", "y = Tile (x, r)", r=[1, 1, 70, 1])
for operator, axes in itertools.product(
    ("ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum"), ([2, 3], [1], [0, 3])
):
    add(PLAIN, operator, f"y = {operator} <keepdims = {len(axes) % 2}> (x, a)", a=axes)

add(FORKED, "Permute", "y = Transpose <perm = [0, 2, 3, 1]> (x)")
add(
    FORKED,
    "ShuffleChannel",
    "a = Reshape (x, s) t = Transpose <perm = [0, 2, 1, 3, 4]> (a) y = Reshape (t, r)",
    (1, 6, 3, 4),
    s=[1, 2, 3, 3, 4],
    r=[1, 6, 3, 4],
)
add(
    FORKED,
    "Interp",
    'y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , , s)',
    s=[2, 4, 13, 15],
)


def save(path: Path, body: str, shape: tuple, constants: dict) -> Path:
    head = '<ir_version: 10, opset_import: ["" : 21]>'
    model = onnx.parser.parse_model(f"{head} g (float{list(shape)} x) => (y) {{ {body} }}")
    for name, value in constants.items():
        array = noise(*value) if isinstance(value, tuple) else np.array(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


def write_and_run(cases: dict, environment: str, folder: Path) -> dict:
    """For each case: the prototxt, what the peer makes of it, and ONNX Runtime's answer."""
    jobs, wanted = [], []
    for name, (body, shape, constants) in cases.items():
        source = save(folder / f"{name}.onnx", body, shape, constants)
        inputs = {"x": noise(*shape, low=-8, high=8)}
        jobs.append((convert(source, source.with_suffix(".prototxt")), inputs, ["y"]))
        wanted.append(run_onnx(source, inputs))
    rows = zip([job[0] for job in jobs], run_in(environment, jobs), wanted, strict=True)
    return dict(zip(cases, rows, strict=True))
