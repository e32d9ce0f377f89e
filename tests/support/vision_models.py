"""Image models with seeded weights, exported from PyTorch. Needs the frameworks environment.

Exports are kept under ~/.cache/nnferry/models, since making them takes far longer than using them.
"""

import fcntl
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from support.environments import CACHE
from support.measure import assert_close
from support.runtimes import run_onnx

MODELS = {
    "ResNet-50": "resnet50",
    "MobileNetV2": "mobilenet_v2",
    "ShuffleNetV2": "shufflenet_v2_x1_0",
    "EfficientNet-B0": "efficientnet_b0",
    "ViT-Tiny": "vit_tiny_patch16_224",
}
# A small member of each of torchvision's families for classification and for segmentation.
FAMILIES = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s"),
    *("googlenet", "inception_v3", "maxvit_t", "mnasnet0_5", "mobilenet_v2", "mobilenet_v3_small"),
    *("regnet_x_400mf", "regnet_y_400mf", "resnet18", "resnext50_32x4d", "shufflenet_v2_x0_5"),
    *("squeezenet1_1", "swin_t", "swin_v2_t", "vgg11", "vit_b_32", "wide_resnet50_2"),
    *("deeplabv3_mobilenet_v3_large", "fcn_resnet50", "lraspp_mobilenet_v3_large"),
]
EXPORTERS = ("dynamo", "torchscript")  # of ONNX; the first is the default
FOLDER = CACHE / "models" / "v1"  # a change to the weights or the export needs a new name


def example_input(seed: int = 0, batch: int = 1, size: int = 224) -> np.ndarray:
    """Noise at several scales, so that different images stay apart deep inside a network."""
    random = np.random.default_rng(seed)
    image = np.zeros((batch, 3, size, size), np.float32)
    for cell in (1, 8, 32, size):
        noise = random.standard_normal((batch, 3, -(-size // cell), -(-size // cell)), np.float32)
        image += noise.repeat(cell, 2).repeat(cell, 3)[:, :, :size, :size] / 2
    return image


def randomize(model: Any, size: int = 224) -> Any:
    """Make every scale, bias and batch-norm statistic count, and keep the values' size steady."""
    import torch

    model.eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim == 1 and name.endswith("weight"):
                parameter.uniform_(0.3, 0.7)
            elif parameter.ndim == 1:
                parameter.normal_(0.2, 0.2)
            elif parameter.min() == parameter.max():  # such as a head that starts as zeroes
                parameter.normal_(0, 0.2)
        norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.train().momentum = 1.0
        model(torch.from_numpy(example_input(seed=1, batch=4, size=size)))
        for norm in norms:  # a channel that barely moved would blow up on other images
            norm.running_var += 0.1 * norm.running_var.mean()
    return model.eval()


def build(name: str) -> Any:
    """A model of torchvision or timm, by its name there or by a key of MODELS."""
    import torch
    import torchvision

    name = MODELS.get(name, name)
    torch.manual_seed(0)
    if name in torchvision.models.list_models(torchvision.models.segmentation):
        model = torchvision.models.get_model(name, weights=None, weights_backbone=None)
        model.register_forward_hook(lambda _module, _inputs, outputs: outputs["out"])
        return randomize(model)
    if name in torchvision.models.list_models():
        return randomize(torchvision.models.get_model(name, weights=None))
    import timm

    return randomize(timm.create_model(name, pretrained=False))


def export(model: Any, image: np.ndarray, exporter: str, path: Path) -> np.ndarray:
    """Write a .pt2 file, or a checked ONNX file from "input" to "output". Gives the output."""
    import torch

    example = (torch.from_numpy(image),)
    with torch.no_grad():
        wanted = model(*example).numpy()
    if exporter == "pt2":
        torch.export.save(torch.export.export(model, example), path)
        return wanted
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            example,
            path,
            input_names=["input"],
            output_names=["output"],
            dynamo=exporter == "dynamo",
            external_data=False,
            verbose=False,
        )
    assert_close(run_onnx(path, {"input": image}), {"output": wanted})
    return wanted


def exported(name: str, exporter: str = "dynamo") -> Path:
    """The exported file. Beside it, an .npz holds an "input" and PyTorch's "output"."""
    ending = "pt2" if exporter == "pt2" else "onnx"
    path = FOLDER / f"{MODELS.get(name, name)}-{exporter}.{ending}"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            draft, image = path.with_suffix(f".draft.{ending}"), example_input()
            output = export(build(name), image, exporter, draft)
            np.savez(path.with_suffix(".npz"), input=image, output=output)
            draft.rename(path)
    return path
