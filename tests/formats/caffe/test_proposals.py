"""Faster R-CNN's Proposal against OpenCV 4."""

import numpy as np
import pytest

from support.caffe_models import Net, layer, noise, run_in, succeeded
from support.routes import assert_routes

SETTINGS = {
    "usual": "ratio: [0.5, 1, 2] scale: [1, 3] post_nms_topn: 20",
    "few candidates": "ratio: [1, 3] scale: [2, 4, 1] pre_nms_topn: 30 post_nms_topn: 8",
    "fine": "feat_stride: 12 base_size: 8 ratio: [0.7, 1] scale: [1, 2, 5] "
    "nms_thresh: 0.3 post_nms_topn: 12 min_size: 16",
}


@pytest.mark.parametrize("name", SETTINGS)
def test_matches_opencv(name, tmp_path):
    inputs = {
        "scores": noise(1, 12, 4, 5, low=0),
        "offsets": noise(1, 24, 4, 5),
        "image": np.float32([[60, 75, 1]]),
    }
    proposal = layer("Proposal", f"proposal_param {{ {SETTINGS[name]} }}", "scores offsets image")
    source = Net(proposal, inputs).save(tmp_path / "m.prototxt")
    (wanted,) = run_in("opencv4", [(source, inputs, ["y"])])
    assert_routes(source, inputs, succeeded(wanted))
