"""The models on which generated C is timed. Their weights are seeded, which changes no timing."""

from pathlib import Path
from typing import Any

import numpy as np

from support.corpus import model_of
from support.program import convert
from support.vision_models import FOLDER, example_input, export, exported, randomize

TINY = ("mlperf-kws-int8", "mlperf-vww-int8", "mlperf-resnet8-int8")
PUBLISHED = {
    "ResNet-18": "resnet18",
    "ResNet-50": "resnet50",
    "MobileNetV2": "mobilenet_v2",
    "ShuffleNetV2": "shufflenet_v2_x1_0",
    "EfficientNet-B0": "efficientnet_b0",
    "DenseNet-121": "densenet121",
    "ConvNeXt-Tiny": "convnext_tiny",
    "ViT-Tiny": "vit_tiny_patch16_224",
    "Swin-T": "swin_t",
}
QUANTIZED = ("ResNet-18", "MobileNetV2", "EfficientNet-B0", "YOLO", "U-Net")


def own_network(name: str) -> Any:
    """A U-Net of four levels; or a detector with the blocks and the widths of YOLOv8n."""
    import torch
    from torch import nn

    def layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        activation = nn.SiLU() if name == "YOLO" else nn.ReLU()
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation)

    def pair(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(layer(inputs, outputs), layer(outputs, outputs))

    class Level(nn.Module):
        def __init__(self, inputs: int, width: int, depth: int) -> None:
            super().__init__()
            self.down, self.up = pair(inputs, width), pair(2 * width, width)
            lower = Level(width, 2 * width, depth - 1) if depth else pair(width, 2 * width)
            widen = nn.ConvTranspose2d(2 * width, width, 2, 2)
            self.lower = nn.Sequential(nn.MaxPool2d(2), lower, widen)

        def forward(self, x: Any) -> Any:
            x = self.down(x)
            return self.up(torch.cat([x, self.lower(x)], 1))

    class Stage(nn.Module):
        def __init__(self, inputs: int, width: int, count: int = 1, adds: bool = False) -> None:
            super().__init__()
            self.first, self.adds = layer(inputs, width, 1), adds
            self.inner = nn.ModuleList(pair(width // 2, width // 2) for _ in range(count))
            self.last = layer((2 + count) * width // 2, width, 1)

        def forward(self, x: Any) -> Any:
            parts = list(self.first(x).chunk(2, 1))
            for block in self.inner:
                parts.append(block(parts[-1]) + parts[-1] if self.adds else block(parts[-1]))
            return self.last(torch.cat(parts, 1))

    class Detector(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.stem = layer(3, 16, 3, 2)
            self.body = nn.ModuleList(
                nn.Sequential(layer(width // 2, width, 3, 2), Stage(width, width, count, True))
                for width, count in ((32, 1), (64, 2), (128, 2), (256, 1))
            )
            self.narrow, self.widen = layer(256, 128, 1), layer(512, 256, 1)
            sizes = (384, 128), (192, 64), (192, 128), (384, 256)
            self.neck = nn.ModuleList(Stage(*size) for size in sizes)
            self.shrink = nn.ModuleList(layer(width, width, 3, 2) for width in (64, 128))
            self.heads = nn.ModuleList(
                nn.Sequential(pair(width, 80), nn.Conv2d(80, 84, 1)) for width in (64, 128, 256)
            )

        def forward(self, x: Any) -> Any:
            levels = [self.stem(x)]
            for stage in self.body:
                levels.append(stage(levels[-1]))
            pooled = [self.narrow(levels[4])]
            for _ in range(3):
                pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
            coarse, larger = self.widen(torch.cat(pooled, 1)), nn.Upsample(scale_factor=2)
            middle = self.neck[0](torch.cat([larger(coarse), levels[3]], 1))
            fine = self.neck[1](torch.cat([larger(middle), levels[2]], 1))
            middle = self.neck[2](torch.cat([self.shrink[0](fine), middle], 1))
            coarse = self.neck[3](torch.cat([self.shrink[1](middle), coarse], 1))
            maps = zip(self.heads, (fine, middle, coarse), strict=True)
            return torch.cat([head(each).flatten(2) for head, each in maps], 2).sigmoid()

    torch.manual_seed(0)
    return Detector() if name == "YOLO" else nn.Sequential(Level(3, 32, 2), nn.Conv2d(32, 2, 1))


def own_model(name: str, size: int) -> Path:
    path = FOLDER / f"{name}-{size}.onnx"
    if not path.exists():
        export(randomize(own_network(name), size), example_input(size=size), "torchscript", path)
    return path


def sentence_encoder() -> Path:
    """MiniLM-L6 on 128 tokens."""
    path = FOLDER / "minilm-128.onnx"
    if not path.exists():
        import torch
        from transformers import BertConfig, BertModel

        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        model = BertModel(BertConfig(**sizes, num_attention_heads=12), add_pooling_layer=False)
        model.register_forward_hook(lambda _module, _inputs, outputs: outputs[0])
        export(model.eval(), torch.arange(128, dtype=torch.int32)[None].numpy(), "dynamo", path)
    return path


def quantized(source: Path) -> Path:
    """By ONNX Runtime's own quantizer: int8, with a scale for each output channel."""
    path = source.with_suffix(".int8.onnx")
    if path.exists():
        return path
    import onnx
    from onnxruntime.quantization import quantize_static

    size = onnx.load(source).graph.input[0].type.tensor_type.shape.dim[-1].dim_value

    class Images:
        def __init__(self) -> None:
            self.seeds = iter(range(2))

        def get_next(self) -> dict[str, np.ndarray] | None:
            seed = next(self.seeds, None)
            return None if seed is None else {"input": example_input(seed, size=size)}

    quantize_static(source, path, Images(), per_channel=True)
    return path


def small_mobilenet() -> Path:
    """MobileNetV2-0.35 at 144 pixels, all in int8."""
    path = FOLDER / "mobilenet_v2_035-144.tflite"
    if not path.exists():
        from torchvision.models import mobilenet_v2

        source, samples = path.with_suffix(".onnx"), path.with_suffix(".npy")
        image = example_input(size=144)
        export(randomize(mobilenet_v2(width_mult=0.35), 144), image, "torchscript", source)
        np.save(samples, example_input(batch=8, size=144))
        flags = ("--quantize", "int8", "--io-type", "int8", "--io-layout", "nhwc", "--min-snr", -99)
        convert(source, path, *flags, "--calibrate", samples, "--profile", "micro")
    return path


def float_models() -> dict[str, Path]:
    models = {title: exported(name, "torchscript") for title, name in PUBLISHED.items()}
    models |= {"YOLO": own_model("YOLO", 320), "U-Net": own_model("U-Net", 128)}
    small = ("blazeface-fp16", "mlperf-resnet8-float", "mnist-lstm-float")
    return models | {"MiniLM": sentence_encoder()} | {n: model_of(f"tflite/{n}") for n in small}


def int8_models() -> dict[str, Path]:
    floats = float_models()
    tiny = {name: model_of(f"tflite/{name}") for name in TINY}
    return tiny | {name: quantized(floats[name]) for name in QUANTIZED}
