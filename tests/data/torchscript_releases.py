"""Writes torchscript-X.Y.zip beside this file, with the installed release, which needs XNNPACK.

It has small modules in each form, and beside each an .npz with its input and PyTorch's results.
"""

import io
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.mobile_optimizer import optimize_for_mobile


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU6(), nn.Dropout()),
            *(nn.ConvTranspose2d(4, 4, 3, 2, 1, 1, groups=2), nn.Hardtanh(-0.2, 0.3)),
        )
        self.features[1].running_var.uniform_(0.5, 2)
        self.fc, self.gru = nn.Linear(4, 4), nn.GRU(4, 3)
        self.attention = nn.MultiheadAttention(4, 2)

    def forward(self, x):
        y = self.features(x)
        y = functional.interpolate(y, scale_factor=1.5, mode="bilinear", align_corners=False)
        y = functional.max_pool2d(functional.pad(y, [1, 0, 0, 2], "reflect"), 3)
        y = y.view(y.size(0), y.size(1), -1).permute(2, 0, 1)
        y = (self.fc(y).relu() + self.attention(y, y, y)[0]).relu()
        y[:, 0] *= y.size(0) // 2
        return self.gru(y)[0], y.argmax(2) / 2


def without_positions(saved):
    """The positions in the source would only add the paths of the machine that ran this."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved)) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            if not name.endswith(".debug_pkl"):
                new.writestr(name, old.read(name))
    return result.getvalue()


torch.manual_seed(0)
model, x = Model().eval(), torch.randn(2, 3, 6, 8)
traced, scripted = torch.jit.trace(model, torch.randn(2, 3, 6, 8)), torch.jit.script(model)
forms = {"traced.pt": traced, "scripted.pt": scripted, "mobile.ptl": optimize_for_mobile(traced)}
release = ".".join(torch.__version__.split(".")[:2])
path = Path(__file__).with_name(f"torchscript-{release}.zip")
with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, torch.no_grad():
    for name, module in forms.items():
        is_lite = name.endswith(".ptl")
        saved = (
            module._save_to_buffer_for_lite_interpreter() if is_lite else module.save_to_buffer()
        )
        archive.writestr(name, without_positions(saved))
        arrays = io.BytesIO()
        np.savez(arrays, *(y.numpy() for y in module(x)), x=x.numpy())
        archive.writestr(f"{name}.npz", arrays.getvalue())
