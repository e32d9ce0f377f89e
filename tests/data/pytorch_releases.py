"""Writes pytorch-X.Y.pt2 beside this file, with the installed release. A .npz has its results."""

from pathlib import Path

import numpy as np
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(3, 4, 2)
        self.norm = nn.BatchNorm1d(4)
        self.norm.running_var.uniform_(0.5, 2)
        self.mix = nn.Parameter(torch.randn(30)[5:25].view(5, 4).t())
        self.register_buffer("gain", torch.randn(5).bfloat16(), persistent=False)

    def forward(self, x):
        y = self.norm(self.conv(x)).relu_().transpose(1, 2) @ self.mix
        with torch.no_grad():
            y[:, 0] *= self.gain
        y = y[:, :, torch.tensor([4, 0, 2])].reshape(x.shape[0] * 2, -1)
        y = torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.softmax(-1), (y,))
        return {"masked": y.masked_fill(y == 0, -torch.inf)}


torch.manual_seed(0)
model = Model().eval()
path = Path(__file__).with_name(f"pytorch-{'.'.join(torch.__version__.split('.')[:2])}.pt2")
free = ({0: getattr(torch.export.Dim, "DYNAMIC", torch.export.Dim("batch"))},)
program = torch.export.export(model, (torch.randn(2, 3, 5),), dynamic_shapes=free)
for module in program.graph_module.modules():
    for node in module.graph.nodes:
        node.meta.pop("stack_trace", None)
torch.export.save(program, path)
x = torch.randn(3, 3, 5)
results = [model(each)["masked"].detach().numpy() for each in (x, -x)]
np.savez(path.with_suffix(".npz"), inputs=np.stack([x, -x]), outputs=np.stack(results))
