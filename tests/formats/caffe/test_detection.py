"""DetectionOutput against OpenCV 4, in its exact form and at a fixed size."""

import numpy as np
import pytest

from support.caffe_layer_cases import assert_every_route, save_and_run
from support.caffe_models import Net, layer, noise, succeeded
from support.program import convert, nnferry, refusal, run_nnferry

PRIORS = 4 * 5 * 3
BOXES = layer(
    "PriorBox",
    "prior_box_param { min_size: 20 aspect_ratio: 2 clip: false variance: [0.1, 0.15, 0.2, 0.25] }",
    "map image",
    "priors",
)
USUAL = {
    "num_classes": 4,
    "share_location": "true",
    "background_label_id": 0,
    "code_type": "CENTER_SIZE",
    "keep_top_k": 200,
    "confidence_threshold": 0.6,
    "nms_param": "{ nms_threshold: 0.3 }",
}


def head(batch=1, reach=2, **changes) -> Net:
    settings = USUAL | changes
    classes = settings["num_classes"]
    located = 1 if settings["share_location"] == "true" else classes
    text = " ".join(f"{name}: {value}" for name, value in settings.items())
    inputs = {
        "locations": noise(batch, PRIORS * located * 4, low=-reach, high=reach),
        "scores": noise(batch, PRIORS * classes, low=0),
        "map": noise(batch, 1, 4, 5),
        "image": noise(batch, 1, 48, 64),
    }
    bottoms = "locations scores priors"
    return Net(
        BOXES + layer("DetectionOutput", f"detection_output_param {{ {text} }}", bottoms), inputs
    )


CASES = {
    "usual": head(),
    "kept": head(keep_top_k=9),
    "candidates": head(nms_param="{ nms_threshold: 0.45 top_k: 7 }"),
    "one-class": head(num_classes=2, keep_top_k=5),
    "inner-background": head(background_label_id=2),
    "no-background": head(background_label_id=9, keep_top_k=30),
    "own-locations": head(share_location="false", background_label_id=1),
    "corners": head(reach=0.3, code_type="CORNER"),
    "clipped": head(clip=1),
    "batch": head(batch=3, confidence_threshold=0.9),
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    return save_and_run(CASES, "opencv4", tmp_path_factory.mktemp("heads"))


def real_rows(result) -> np.ndarray:
    """OpenCV pads with rows of zeroes."""
    rows = succeeded(result)["y"][0, 0]
    return rows[rows[:, 2] > 0]


@pytest.mark.parametrize("name", CASES)
def test_exact_form(judged, name):
    path, result = judged[name]
    rows = real_rows(result)
    assert len(rows) >= 5
    assert_every_route(CASES[name], path, {"y": rows[None, None]})


@pytest.mark.parametrize(("name", "limit"), [("usual", 6), ("kept", 20), ("batch", 4)])
def test_fixed_form_has_each_images_best_and_a_count(judged, name, limit):
    path, result = judged[name]
    rows, batch = real_rows(result), len(CASES[name].inputs["scores"])
    better = (rows[:, None, 0] == rows[:, 0]) & (rows[:, None, 2] < rows[:, 2])
    best = rows[better.sum(axis=1) < limit]
    padded = np.full((1, 1, batch * limit, 7), -1, np.float32)
    padded[0, 0, : len(best)] = best
    wanted = {"y": padded, "y_count": np.array([len(best)], np.int32)}
    assert_every_route(CASES[name], path, wanted, "--max-detections", str(limit))


@pytest.mark.parametrize("batch", [1, 2])
def test_nothing_found_gives_ssds_blank_rows(tmp_path, batch):
    net = head(batch, confidence_threshold=2)
    blanks = np.array([[[[image, *[-1] * 6] for image in range(batch)]]], np.float32)
    assert_every_route(net, net.save(tmp_path / "m.prototxt"), {"y": blanks})


@pytest.mark.parametrize("is_encoded", [False, True])
def test_corners_by_size(tmp_path, is_encoded):
    """OpenCV lacks these settings. With no suppression, every box is its formula's."""
    net = head(
        code_type="CORNER_SIZE",
        variance_encoded_in_target=is_encoded,
        num_classes=2,
        confidence_threshold=0,
        nms_param="{ nms_threshold: 1 }",
    )
    path = net.save(tmp_path / "m.prototxt")
    got = run_nnferry(path, net.inputs, "--output", "y", "--output", "priors")
    priors, variances = got["priors"].reshape(2, -1, 4)
    sizes = np.tile(priors[:, 2:] - priors[:, :2], 2)
    boxes = (
        priors + (1 if is_encoded else variances) * net.inputs["locations"].reshape(-1, 4) * sizes
    )
    order = np.argsort(-net.inputs["scores"][0, 1::2])
    np.testing.assert_allclose(got["y"][0, 0, :, 3:], boxes[order], atol=1e-6)


def test_inverted_boxes_suppress_nothing(tmp_path):
    net = head(code_type="CORNER", num_classes=2, confidence_threshold=0)
    net.inputs["locations"][:] = np.tile([9, 9, -9, -9], PRIORS)
    rows = run_nnferry(net.save(tmp_path / "m.prototxt"), net.inputs)["y"][0, 0]
    assert len(rows) == PRIORS and (rows[:, 3] > rows[:, 5]).all()


def test_generated_c_takes_the_fixed_form(judged, tmp_path):
    done = nnferry("convert", judged["kept"][0], "-o", tmp_path / "m.c", "--max-detections", "12")
    assert "verified" in done.stdout + done.stderr


def test_adaptive_suppression_is_refused(tmp_path):
    path = head(nms_param="{ nms_threshold: 0.7 eta: 0.9 }").save(tmp_path / "m.prototxt")
    assert "eta" in refusal(path, tmp_path / "m.onnx")
    convert(path, tmp_path / "m.onnx", "--output", "priors")
