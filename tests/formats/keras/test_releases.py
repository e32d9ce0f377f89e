"""Models that old releases of Keras saved, against what those releases computed."""

import zipfile

import numpy as np
import pytest

from support.measure import assert_close
from support.program import ROOT, convert, report
from support.runtimes import run_onnx

ARCHIVE = ROOT / "tests" / "data" / "keras-releases.zip"
with zipfile.ZipFile(ARCHIVE) as listing:
    RELEASES = sorted({name.partition("/")[0] for name in listing.namelist()})


@pytest.mark.parametrize("release", RELEASES)
def test_a_model_computes_as_its_release_did(release, tmp_path):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(tmp_path, [n for n in archive.namelist() if n.startswith(release)])
    folder = tmp_path / release
    source = folder / ("model.keras" if release.startswith("3.") else "model.json")
    names = [tensor["name"] for tensor in report("inspect", source)["inputs"]]
    inputs = dict(zip(names, np.load(folder / "inputs.npz").values(), strict=True))
    got = run_onnx(convert(source, tmp_path / "m.onnx"), inputs)
    assert_close(got, dict(zip(got, np.load(folder / "outputs.npz").values(), strict=True)))
