"""Train the small network of `make demo`, and write digits.onnx beside this file.

    "$(python3 scripts/environment.py frameworks)" examples/digits/train.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, 1998, CC BY 4.0): 1,797 images of 8 x 8 pixels.
"""

from pathlib import Path

import onnx
import torch
from sklearn.datasets import load_digits
from torch import nn

EPOCHS = 20
BATCH = 32
HELD_OUT = 360


def network() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()


def export(model: nn.Module, image: torch.Tensor, path: Path) -> None:
    names = {"input_names": ["image"], "output_names": ["probabilities"]}
    exported = torch.onnx.export(model, (image,), verbose=False, **names).model_proto
    for node in exported.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    onnx.save(exported, path)


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    model = network()
    train(model, images[:-HELD_OUT], labels[:-HELD_OUT])
    model.append(nn.Softmax(dim=1)).eval()
    right = model(images[-HELD_OUT:]).argmax(1) == labels[-HELD_OUT:]
    print(f"{right.sum()} of {HELD_OUT} held-out digits are right")
    export(model, images[:1], Path(__file__).with_name("digits.onnx"))


if __name__ == "__main__":
    main()
