"""TorchScript archives that are written by hand, so that they need no PyTorch."""

import pickle
import zipfile


def module_file(folder, body, version=10, more="", attributes=b"}", entries=None):
    """A module whose forward(self, x) has the lines of `body`."""
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    files = {
        "code/__torch__.py": f"class M(Module):\n  def forward(self, x: Tensor):\n{lines}{more}",
        "data.pkl": b"\x80\x02c__torch__\nM\n)\x81" + attributes + b"b.",
        "constants.pkl": pickle.dumps((), 2),
        "version": f"{version}\n",
    }
    with zipfile.ZipFile(folder / "m.pt", "w") as archive:
        for name, content in (files | (entries or {})).items():
            archive.writestr(f"m/{name}", content)
    return folder / "m.pt"
