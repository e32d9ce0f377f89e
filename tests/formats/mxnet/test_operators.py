"""Each operator against the `mxnet` package. See write_symbol for the notation."""

import pytest

from support.mxnet_models import mxnet_results, shape_flags, write_symbol
from support.routes import assert_routes, operators_of

IMAGE = {"data": (2, 4, 7, 10)}
PAIR = IMAGE | {"other": (2, 4, 7, 10)}
NORM = "data,a_gamma,a_beta,a_moving_mean,a_moving_var"
BOXES = "n7 coord_start=2 score_index=1"

SAME_SHAPE = (
    "elemwise_add elemwise_sub elemwise_mul elemwise_div _maximum _minimum _plus _minus _sub"
)
SAME_SHAPE += " _mul _div _Plus _Minus _Mul _Div"
BROADCAST = "add plus sub minus mul div maximum minimum greater lesser"
SCALAR = "plus minus mul div maximum minimum greater greater_equal lesser lesser_equal rminus rdiv"
UNARY = "abs exp negative sigmoid tanh square relu zeros_like ones_like BlockGrad _copy identity"
POOL = "Pooling data kernel=(3,2) stride=(2,3)"
DETECT = "_contrib_MultiBoxDetection n1,offsets,n0"

# Name: (the shapes of the inputs, the steps).
CASES = {
    "unary": (IMAGE, [f"{name} data" for name in UNARY.split()]),
    "positive": (IMAGE, ["exp data", "log n0", "sqrt n0", "rsqrt n0", "broadcast_power n0,data"]),
    "binary": (PAIR, [f"{name} data,other" for name in SAME_SHAPE.split()]),
    "broadcast": (
        IMAGE | {"other": (4, 1, 10)},
        [f"broadcast_{name} data,other" for name in BROADCAST.split()],
    ),
    "scalar": (
        IMAGE,
        [f"_{name}_scalar data scalar=0.3" for name in SCALAR.split()]
        + [f"_{name}Scalar data scalar=-2" for name in ("Plus", "Minus", "Mul", "Div")]
        + ["_power_scalar data scalar=3"],
    ),
    "choices": (
        PAIR,
        [
            "relu data",
            "broadcast_equal n0,data",
            "_equal_scalar n0 scalar=0",
            "where n0,data,other",
            "clip data a_min=-0.5 a_max=1",
            "hard_sigmoid data alpha=0.3 beta=0.4",
            "Cast data dtype=int32",
            "add_n data,other,n0 num_args=3",
            "ElementWiseSum data,other num_args=2",
            "_arange - start=2 stop=7 step=0.5 dtype=float32",
            "broadcast_mul data,n9",
        ],
    ),
    "reductions": (
        IMAGE,
        [
            "sum data axis=(1,-1)",
            "mean data axis=0 exclude=True keepdims=1",
            "max data axis=None",
            "min data axis=[2] keepdims=True",
        ],
    ),
    "convolution": (
        IMAGE,
        [
            "Convolution data,a,b kernel=(3,2) num_filter=6 stride=(2,3) pad=(2,1) dilate=(2,1)",
            "Convolution data,c kernel=(3L,3L) num_filter=8 num_group=4 no_bias=True layout=NCHW",
            "Convolution_v1 data,d,e kernel=(1,3) num_filter=6 num_group=2 workspace=256",
        ],
    ),
    "one axis": (
        {"data": (2, 4, 11)},
        [
            "Convolution data,a,b kernel=(3,) num_filter=5 stride=(2,) pad=(1,)",
            "Pooling n0 kernel=(2,) stride=(2,) pool_type=avg",
        ],
    ),
    "deconvolution": (
        IMAGE,
        [
            "Deconvolution data,a kernel=(4,3) num_filter=6 num_group=2 stride=(2,3)"
            " pad=(1,0) adj=(1,2)",
            "Deconvolution data,b,c kernel=(3,3) num_filter=3 dilate=(2,1) no_bias=False",
            "Deconvolution data,d kernel=(4,3) num_filter=2 stride=(2,2) target_shape=(13,20)",
        ],
    ),
    "pooling": (
        IMAGE,
        [
            f"{POOL} pool_type={kind} pooling_convention={convention} pad=(1,{pad})"
            for kind in ("max", "avg", "avg count_include_pad=False")
            for convention, pad in (("valid", 1), ("full", 0))
        ]
        + [
            "Pooling data kernel=(3,3) stride=(2,2) pad=(1,1) pool_type=avg"
            " pooling_convention=full",
            f"{POOL} pool_type=sum pad=(1,1)",
            "Pooling data kernel=(1,1) global_pool=True pool_type=avg",
            "Pooling data global_pool=True pool_type=max",
            "Pooling_v1 data kernel=(2,2) stride=(2,2) pool_type=max pooling_convention=full",
            "_contrib_AdaptiveAvgPooling2D data output_size=1",
            "_contrib_AdaptiveAvgPooling2D data output_size=(7,2)",
            "_contrib_AdaptiveAvgPooling2D data output_size=(3,4)",
        ],
    ),
    "resizing": (
        IMAGE | {"other": (2, 4, 14, 20)},
        [
            "UpSampling data scale=3 sample_type=nearest num_args=1",
            "UpSampling data,other scale=2 sample_type=nearest num_args=2",
            "UpSampling data,other scale=4 sample_type=nearest num_args=2 multi_input_mode=sum",
            "UpSampling data,a scale=2 sample_type=bilinear num_filter=4 num_args=2",
            "UpSampling data,b scale=3 sample_type=bilinear num_filter=4 num_args=2",
            "_contrib_BilinearResize2D data height=9 width=23",
            "_contrib_BilinearResize2D data scale_height=2 scale_width=1.5 align_corners=False",
            "_contrib_BilinearResize2D data,other mode=like",
            "Crop other,data num_args=2 offset=(2,3)",
            "Crop other num_args=1 h_w=(5,8) center_crop=True",
        ],
    ),
    "dense": (
        IMAGE,
        [
            "FullyConnected data,a,b num_hidden=5",
            "FullyConnected data,c num_hidden=3 no_bias=True flatten=False",
        ],
    ),
    "normalization": (
        IMAGE,
        [
            f"BatchNorm {NORM}",
            f"BatchNorm {NORM} fix_gamma=False eps=2e-05 momentum=0.9",
            "BatchNorm data,b_gamma,b_beta,b_moving_mean,b_moving_var axis=-1 fix_gamma=False",
            f"BatchNorm_v1 {NORM} fix_gamma=False",
            f"_contrib_SyncBatchNorm {NORM} fix_gamma=False key=a ndev=1",
            "InstanceNorm data,c_gamma,c_beta",
            "LayerNorm data,d_gamma,d_beta axis=2 eps=0.01",
            "LRN data nsize=3 alpha=0.5 beta=0.6",
            *(
                f"L2Normalization data mode={mode} eps=0.5"
                for mode in ("instance", "channel", "spatial")
            ),
        ],
    ),
    "activations": (
        IMAGE,
        [
            f"Activation data act_type={kind}"
            for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign")
        ]
        + [f"LeakyReLU data act_type={kind}" for kind in ("leaky", "elu slope=0.7", "selu", "gelu")]
        + ["LeakyReLU data,a act_type=prelu", "Dropout data p=0.3"],
    ),
    "losses": (
        IMAGE,
        [
            "softmax data axis=1 temperature=2",
            "log_softmax data",
            "SoftmaxActivation data",
            "SoftmaxActivation data mode=channel",
            "SoftmaxOutput data,a_label",
            "SoftmaxOutput data,b_label multi_output=True use_ignore=True",
            "SoftmaxOutput data,c_label preserve_shape=True",
            "Softmax data,d_label",
            "LinearRegressionOutput data,e_label",
            "MAERegressionOutput data,f_label",
            "LogisticRegressionOutput data,g_label",
            "MakeLoss data grad_scale=2",
        ],
    ),
    "reshaping": (
        IMAGE | {"other": (8, 70)},
        [
            *(f"Reshape data shape={codes}" for codes in ("(0,-1,5)", "(-3,-2)", "(0,-4,-1,2,-3)")),
            "Reshape data shape=(-1,0,0) reverse=True",
            "Reshape data target_shape=(9,0,7) keep_highest=True",
            "reshape_like data,other",
            "Flatten data",
            "expand_dims data axis=-2",
            "squeeze n7",
            "transpose data",
            "transpose data axes=(0,2,3,1)",
            "SwapAxis data dim1=1 dim2=3",
        ],
    ),
    "parts": (
        PAIR | {"small": (1, 3, 1, 4)},
        [
            "SliceChannel data num_outputs=4 squeeze_axis=True",
            "Concat n0:3,n0,n0:1 num_args=3 dim=-1",
            "stack data,other num_args=2 axis=2",
            "slice data begin=(None,1,-2) end=(1,None,0) step=(1,2,-2)",
            "slice_axis data axis=-1 begin=-4 end=None",
            "slice_like data,small axes=(1,3)",
            *(
                f"Pad data mode={mode} pad_width=(0,0,0,0,1,2,3,0)"
                for mode in ("constant constant_value=2", "edge", "reflect")
            ),
            "tile small reps=(2,3)",
            "repeat small repeats=2 axis=1",
            "broadcast_to small shape=(2,0,5,0)",
            "broadcast_like small,n11",
        ],
    ),
    "ssd": (
        {"data": (2, 1, 3, 5), "scores": (2, 4, 60), "offsets": (2, 240)},
        [
            "_contrib_MultiBoxPrior data sizes=(0.4,0.6) ratios=(1,2,0.5)",
            "softmax scores axis=1",
            DETECT,
            f"{DETECT} threshold=0.3 nms_threshold=0.3 nms_topk=20 clip=False",
            f"{DETECT} threshold=0.5 force_suppress=True variances=(0.2,0.1,0.3,0.4) nms_topk=40",
            f"{DETECT} threshold=0.4 nms_threshold=0",
            "_contrib_MultiBoxPrior data sizes=[0.7] ratios=(2,3) steps=(0.2,0.3)"
            " offsets=(0.1,0.8) clip=1",
        ],
    ),
    "gluoncv": (
        {"anchors": (1, 30, 4), "data": (2, 30, 4), "kinds": (2, 30, 1), "scores": (2, 30, 1)},
        [
            "abs anchors",
            "_contrib_box_decode data,n0 std0=0.1 std1=0.2 std2=0.3 std3=0.4 clip=0.2",
            "_contrib_box_decode data,n0 format=corner",
            "_greater_scalar kinds scalar=0",
            "_greater_scalar kinds scalar=-1",
            "add_n n3,n4 num_args=2",
            "_minus_scalar n5 scalar=1",
            "Concat n6,scores,n1 num_args=3 dim=2",
            f"_contrib_box_nms {BOXES} overlap_thresh=0.1",
            f"_contrib_box_nms {BOXES} overlap_thresh=0.05 id_index=0 topk=12 valid_thresh=-2",
            f"_contrib_box_nms {BOXES} overlap_thresh=0.1 id_index=0 background_id=1"
            " force_suppress=1",
        ],
    ),
    "before 0.9": (
        IMAGE,
        [
            "BatchNorm data,n0_gamma,n0_beta fix_gamma=False eps=0.01",
            "Reshape n0 shape=(0,-1) target_shape=(0,0)",
            "SoftmaxOutput n1,n2_label",
        ],
    ),
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    jobs = []
    for name, (shapes, steps) in CASES.items():
        folder = tmp_path_factory.mktemp("mxnet")
        write_symbol(folder / "m-symbol.json", steps, is_old=name == "before 0.9")
        jobs.append(
            {"symbol": folder / "m-symbol.json", "stem": folder / "m-0007", "shapes": shapes}
        )
    return dict(zip(CASES, zip(jobs, mxnet_results(jobs), strict=True), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_matches_mxnet(judged, name):
    job, (inputs, outputs) = judged[name]
    assert_routes(job["symbol"], inputs, outputs, *shape_flags(inputs))


def test_every_operator_is_reached():
    assert {step.split()[0] for _, steps in CASES.values() for step in steps} == operators_of(
        "mxnet"
    )
