"""Real networks as an app uses them: a classifier in MediaPipe, and detectors of fixed size."""

import itertools

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from torch import nn

from support.coreml_packages import assert_type_checks
from support.environments import python_of
from support.generated_c import run_c
from support.measure import assert_close
from support.mediapipe_tasks import ask_mediapipe
from support.program import convert, report
from support.runtimes import run_file

pytestmark = pytest.mark.zoo

JUDGED = ["chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "clock_motion.png"]
CALIBRATING = ["astronaut.png", "motorcycle_right.png", "ihc.png", "coins.png", "camera.png"]


def photographs(names, size):
    """Those that scikit-image ships, as [count, size, size, 3]."""
    (folder,) = python_of("quantization_peers").parents[1].glob("lib/*/site-packages/skimage/data")
    return np.stack([Image.open(folder / n).convert("RGB").resize((size, size)) for n in names])


def as_floats(pixels):
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255


@pytest.mark.parametrize("mode", ["float", "int8"])
def test_mediapipe_names_what_pytorch_names(mode, tmp_path):
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    labels = list(map(timm.data.ImageNetInfo().index_to_description, range(1000)))
    (tmp_path / "labels.txt").write_text("\n".join(labels))
    pixels = photographs(JUDGED, 224)
    mean, std = (np.array(model.pretrained_cfg[key]) for key in ("mean", "std"))
    x = torchvision.transforms.functional.normalize(as_floats(pixels), list(mean), list(std))
    torch.export.save(torch.export.export(model, (x[:1],)), tmp_path / "m.pt2")
    flags = ["--image", "x", "--labels", tmp_path / "labels.txt"]
    flags += ["--mean", ",".join(map(str, 255 * mean)), "--std", ",".join(map(str, 255 * std))]
    if mode == "int8":
        mirrored = photographs(JUDGED + CALIBRATING, 288)[:, :, ::-1]
        crops = [mirrored[:, y : y + 224, x : x + 224] for y in (0, 64) for x in (0, 64)]
        np.save(tmp_path / "samples.npy", np.concatenate(crops))
        flags += ["--quantize", "int8", "--calibrate", tmp_path / "samples.npy"]
    result = convert(tmp_path / "m.pt2", tmp_path / "m.tflite", *flags)
    pictures = [tmp_path / f"{i}.npy" for i in range(len(pixels))]
    for path, picture in zip(pictures, pixels, strict=True):
        np.save(path, picture)
    (found,) = ask_mediapipe(("classify", result, *pictures))
    with torch.no_grad():
        scores, classes = model(x).max(1)
    assert [best[0][0] for best in found] == [labels[i] for i in classes]
    if mode == "float":
        assert_close(np.float32([best[0][1] for best in found]), scores.numpy())


class Yolo(nn.Module):
    """A head without anchors on three scales, with a threshold and suppression by class."""

    def __init__(self, classes=20):
        super().__init__()
        widths = [3, 8, 16, 32, 48, 64]
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.SiLU())
            for a, b in itertools.pairwise(widths)
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, 4 + classes, 1) for width in widths[3:])

    def candidates(self, x):
        rows = []
        for depth, stage in enumerate(self.stages):
            x = stage(x)
            if depth >= 2:
                y = self.heads[depth - 2](x)[0].flatten(1).T
                sides = torch.arange(float(x.shape[2]))
                centres = torch.cartesian_prod(sides, sides).flip(1)
                corners = [centres - y[:, :2].exp(), centres + y[:, 2:4].exp()]
                rows.append(torch.cat([torch.cat(corners, 1) * 2 ** (depth + 1), y[:, 4:]], 1))
        return torch.cat(rows)

    def forward(self, image):
        rows = self.candidates(image)
        scores, labels = rows[:, 4:].sigmoid().max(1)
        passes = scores > 0.8
        boxes, scores, labels = rows[passes, :4], scores[passes], labels[passes]
        kept = torchvision.ops.nms(boxes + 1000 * labels[:, None], scores, 0.45)
        return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}


class Ssdlite(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
            weights_backbone=None
        )

    def candidates(self, x):
        return self.model.head(list(self.model.backbone(2 * x - 1).values()))

    def forward(self, image):
        return self.model(image)[0]


@pytest.fixture(scope="module", params=["yolo.pt2", "yolo.onnx", "ssdlite.onnx"])
def detector(request, tmp_path_factory):
    """The file, and PyTorch's results on photographs. Random weights get real statistics."""
    torch.manual_seed(0)
    model = {"yolo": Yolo, "ssdlite": Ssdlite}[request.param.split(".")[0]]()
    for part in model.modules():
        part.momentum = 1.0
    pixels = photographs(JUDGED[:3], 320)
    with torch.no_grad():
        model.candidates(as_floats(photographs(JUDGED + CALIBRATING, 320)))
        model.eval()
        found = [model(x[None]) for x in as_floats(pixels)]
    path, example = tmp_path_factory.mktemp("detector") / request.param, (as_floats(pixels[:1]),)
    if path.suffix == ".pt2":
        torch.export.save(torch.export.export(model, example), path)
    else:
        names = {"input_names": ["image"], "output_names": list(found[0])}
        torch.onnx.export(model, example, path, dynamo=False, **names)
    return path, pixels, found


@pytest.mark.parametrize("ending", ["tflite", "c", "mlpackage"])
def test_a_detector_gives_pytorchs_boxes(detector, ending, tmp_path):
    """Core ML runs only on Apple's systems, so coremltools checks its types and nnferry runs it."""
    source, pixels, found = detector
    result, rows = tmp_path / f"m.{ending}", 50
    flags = ("--max-detections", rows, "--image", "image", "--std", 255, "--retype", "labels=int32")
    made = report("convert", source, "-o", result, *flags)
    assert [output["shape"] for output in made["outputs"]] == [[rows, 4], [rows], [rows], [1]]
    if ending == "mlpackage":
        assert_type_checks(result)
    for picture, wanted in zip(pixels[:, None], found, strict=True):
        inputs = {"image": as_floats(picture).numpy() if ending == "mlpackage" else picture}
        got = run_c(result, inputs) if ending == "c" else run_file(result, inputs)
        (count,) = got.pop("count")
        assert count == min(len(wanted["scores"]), rows) > 0
        for name, array in got.items():
            assert_close(array[:count], wanted[name][:count].numpy().astype(array.dtype))
            assert not array[count:].any()
