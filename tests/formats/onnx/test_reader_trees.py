"""Every setting of the tree ensembles against ONNX Runtime, and trees that are damaged."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, refusal
from support.runtimes import run_file

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
X = np.random.default_rng(0).choice(np.float32([-1, 0, 1, 2, 3, np.nan]), (200, 3))


def saved(path, operator, opset, **attributes):
    graph = OnnxGraph()
    y = graph.add(operator, graph.input(value=X), domain="ai.onnx.ml", **attributes)
    graph.opsets["ai.onnx.ml"] = opset
    model = graph.model(y)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, TensorProto.FLOAT, None))
    save(model, path)
    return path


def stumps(**changes):
    """A tree of one fork for each mode, with missing values sent either way."""
    trees = range(2 * len(MODES))
    return {
        "n_targets": 2,
        "base_values": [0.02, 0.01],
        "nodes_treeids": [tree for tree in trees for _ in range(3)],
        "nodes_nodeids": [0, 1, 2] * len(trees),
        "nodes_modes": [mode for tree in trees for mode in (MODES[tree // 2], "LEAF", "LEAF")],
        "nodes_featureids": [tree % 3 for tree in trees for _ in range(3)],
        "nodes_values": [float(tree % 2) for tree in trees for _ in range(3)],
        "nodes_truenodeids": [1, 0, 0] * len(trees),
        "nodes_falsenodeids": [2, 0, 0] * len(trees),
        "nodes_missing_value_tracks_true": [tree % 2 for tree in trees for _ in range(3)],
        "target_treeids": [tree for tree in trees for _ in range(2)],
        "target_nodeids": [1, 2] * len(trees),
        "target_ids": [0, 1] * len(trees),
        "target_weights": np.random.default_rng(1).uniform(0.01, 0.06, 2 * len(trees)).tolist(),
    } | changes


def assert_as_in_onnx_runtime(source):
    for ending in ("onnx", "tflite"):
        path = convert(source, source.with_name(f"m.{ending}"))
        assert_close(run_file(path, {"x": X}), run_file(source, {"x": X}))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_modes_aggregates_and_transforms(aggregate, transform, tmp_path):
    settings = stumps(aggregate_function=aggregate, post_transform=transform)
    assert_as_in_onnx_runtime(saved(tmp_path / "a.onnx", "TreeEnsembleRegressor", 3, **settings))


def test_sets_of_members(tmp_path):
    def tensor(numbers, dtype=np.float32):
        return numpy_helper.from_array(np.array(numbers, dtype))

    source = saved(
        tmp_path / "a.onnx",
        "TreeEnsemble",
        5,
        n_targets=1,
        tree_roots=[0],
        nodes_featureids=[0, 1],
        nodes_modes=tensor([6, 6], np.uint8),
        nodes_splits=tensor([0, 0]),
        nodes_truenodeids=[1, 0],
        nodes_trueleafs=[0, 1],
        nodes_falsenodeids=[2, 1],
        nodes_falseleafs=[1, 1],
        membership_values=tensor([3, -1, 7, 1, np.nan, 2, np.nan]),
        leaf_targetids=[0, 0, 0],
        leaf_weights=tensor([1, 2, 4]),
    )
    assert_as_in_onnx_runtime(source)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes_truenodeids": [0] * 36}, "cycle"),
        ({"nodes_truenodeids": [5] * 36}, "doesn't exist"),
        ({"nodes_featureids": [3] * 36}, "feature 3 of 3"),
        ({"target_ids": [2] * 24}, "doesn't exist"),
        ({"nodes_values": [1.0]}, "nodes_values"),
        ({"n_targets": 2**30, "aggregate_function": "MIN"}, "limit"),
    ],
)
def test_a_damaged_ensemble_is_refused(changes, cause, tmp_path):
    source = saved(tmp_path / "a.onnx", "TreeEnsembleRegressor", 3, **stumps(**changes))
    assert cause in refusal(source, tmp_path / "m.tflite")


def test_a_logistic_score_that_runtimes_read_differently_is_refused(tmp_path):
    settings = stumps(target_ids=[0] * 24, base_values=[0.0], post_transform="LOGISTIC")
    del settings["n_targets"]
    settings = {key.replace("target_", "class_"): value for key, value in settings.items()}
    settings |= {"classlabels_int64s": [0, 1], "domain": "ai.onnx.ml", "outputs": 2}
    graph = OnnxGraph()
    label, _ = graph.add("TreeEnsembleClassifier", graph.input(value=X), **settings)
    graph.opsets["ai.onnx.ml"] = 3
    source = graph.save(tmp_path / "a.onnx", label)
    assert "runtimes disagree" in refusal(source, tmp_path / "m.tflite")
