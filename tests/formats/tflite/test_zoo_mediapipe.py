"""The face mesh with attention, whose custom operators become builtins, against MediaPipe."""

import subprocess

import numpy as np
import pytest
from PIL import Image

from support.environments import python_of
from support.measure import assert_close
from support.program import ROOT, convert
from support.routes import load_arrays
from support.runtimes import run_file

pytestmark = pytest.mark.zoo


@pytest.mark.parametrize("ending", ["tflite", "onnx"])
def test_landmarks_are_mediapipes(ending, tmp_path):
    blots = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    pixels = np.asarray(Image.fromarray(blots).resize((192, 192), Image.BICUBIC))
    np.save(tmp_path / "pixels.npy", pixels)
    subprocess.run(
        [python_of("mediapipe"), ROOT / "tests/support/mediapipe_runner.py", tmp_path], check=True
    )
    path = convert(tmp_path / "mesh.tflite", tmp_path / f"m.{ending}")
    got = run_file(path, {"input_1": pixels[None].astype(np.float32) / 255})
    wanted = load_arrays(tmp_path / "landmarks.npz")
    assert len(wanted) == 6
    for numbers, points in zip(got.values(), wanted.values(), strict=False):
        assert_close(numbers.reshape(len(points), -1)[:, :2], np.float32(points))
