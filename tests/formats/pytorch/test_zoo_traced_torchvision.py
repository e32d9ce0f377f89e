"""One member of each of torchvision's families, from a TorchScript file, against PyTorch."""

import functools
import pickle

import numpy as np
import pytest
import torch
from torchvision import models

from support.measure import assert_close
from support.program import convert, run_nnferry
from support.runtimes import run_file
from support.torchscript_modules import loaded, results_of, saved
from support.vision_models import FAMILIES, FOLDER, build, example_input, randomize

pytestmark = [pytest.mark.zoo, pytest.mark.filterwarnings("ignore")]

# The frames and the side of a clip. The transformers take only the size that they were made for.
VIDEO = {
    **dict.fromkeys(["mc3_18", "r2plus1d_18", "swin3d_t"], (4, 64)),
    **{"s3d": (16, 224), "mvit_v2_s": (16, 224)},
}
SMALL = {"min_size": 128, "max_size": 160}
FEW_REGIONS = {"rpn_post_nms_top_n_test": 20, "box_detections_per_img": 5, **SMALL}
DETECTORS = {
    "fasterrcnn_mobilenet_v3_large_fpn": FEW_REGIONS,
    "fcos_resnet50_fpn": {"score_thresh": 0.0, "detections_per_img": 5, **SMALL},
    "keypointrcnn_resnet50_fpn": FEW_REGIONS,
    "maskrcnn_resnet50_fpn": FEW_REGIONS,
    "retinanet_resnet50_fpn": {"score_thresh": 0.0, "detections_per_img": 5, **SMALL},
    "ssd300_vgg16": {"detections_per_img": 5},
    "ssdlite320_mobilenet_v3_large": {"detections_per_img": 5},
}
FLOW = "raft_small"
SCRIPTED = ["densenet121", "googlenet", "swin_t", "vit_b_32", "lraspp_mobilenet_v3_large", FLOW]
SCRIPTED += [
    "fasterrcnn_mobilenet_v3_large_fpn",
    "retinanet_resnet50_fpn",
    "ssdlite320_mobilenet_v3_large",
]


class Detector(torch.nn.Module):
    """A trace can't return a list of dictionaries."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        return tuple(self.model([image])[0].values())


class ScriptedDetector(Detector):
    """Scripted, a detector gives its losses first."""

    def forward(self, image):
        return self.model([image])[1][0]


def images(seed, count, size):
    return torch.from_numpy(example_input(seed, count, size))


def model_and_inputs(name, form):
    """The inputs are a function of a seed."""
    torch.manual_seed(0)
    if name in VIDEO:
        model = models.get_model(name, weights=None).eval()
        return model, lambda seed: [images(seed, *VIDEO[name]).transpose(0, 1)[None].contiguous()]
    if name == FLOW:
        model = models.get_model(name, weights=None).eval()
        return model, lambda seed: list(images(seed, 2, 128).split(1))
    if name in DETECTORS:
        settings = {"weights_backbone": None, "num_classes": 3, **DETECTORS[name]}
        model = models.get_model(name, weights=None, **settings).eval()
        randomize(model.backbone, 300)
        # As they start, the heads give all boxes nearly one score, so rounding would rank them.
        for path, weight in model.named_parameters():
            if weight.ndim > 1 and not path.startswith("backbone"):
                torch.nn.init.kaiming_uniform_(weight, nonlinearity="linear")
        if name.startswith("fcos"):  # as once it is trained, its boxes have an area
            model.head.regression_head.bbox_reg.bias.data.fill_(4)
        wrapper = Detector if form == "traced" else ScriptedDetector
        return wrapper(model).eval(), lambda seed: [images(seed, 1, 128)[0].sigmoid()]
    model = build(name)
    model._forward_hooks.clear()
    return model, lambda seed: [images(seed, 1, 224)]


@functools.cache
def case(name, form):
    """The file; an input other than the one that it was traced with; and PyTorch's results."""
    path = FOLDER / f"{name}-{form}.pt"
    record = path.with_suffix(".pickle")
    if not record.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        model, inputs = model_and_inputs(name, form)
        with torch.no_grad():
            again = loaded(saved(model, path, *(inputs(0) if form == "traced" else [])))
            names = [argument.name for argument in again.forward.schema.arguments[1:]]
            given = {name: x.numpy() for name, x in zip(names, inputs(2), strict=False)}
            record.write_bytes(pickle.dumps((given, results_of(again, *inputs(2)))))
    return path, *pickle.loads(record.read_bytes())


@pytest.mark.parametrize("target", ["onnx", "tflite"])
@pytest.mark.parametrize("name", [*FAMILIES, *VIDEO, FLOW, *DETECTORS])
def test_traced(tmp_path, name, target):
    source, inputs, wanted = case(name, "traced")
    assert all(y.size and np.isfinite(y).all() for y in wanted)
    flags = ["--narrow"] * name.startswith("keypoint")  # it divides int64
    result = convert(source, tmp_path / f"model.{target}", "--no-verify", *flags)
    assert_close(list(run_file(result, inputs).values()), wanted)


@pytest.mark.parametrize("name", SCRIPTED)
def test_scripted(name):
    source, inputs, wanted = case(name, "scripted")
    flags = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]
    assert_close(list(run_nnferry(source, inputs, *flags).values()), wanted)


def test_every_family_has_a_member():
    def files(names):
        return {models.get_model_builder(name).__module__ for name in names}

    unquantized = set(models.list_models()) - set(models.list_models(models.quantization))
    assert files([*FAMILIES, *VIDEO, FLOW, *DETECTORS]) == files(unquantized)
