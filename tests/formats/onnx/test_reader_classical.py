"""The domain ai.onnx.ml, as scikit-learn's and XGBoost's exporters write it, against those."""

import numpy as np
import onnx
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm, tree

from support.generated_c import run_c
from support.measure import assert_close
from support.program import convert, nnferry
from support.runtimes import run_file

pytestmark = pytest.mark.frameworks

RANDOM = np.random.default_rng(0)
# Halves put many features right on a threshold.
X = (np.round(RANDOM.normal(size=(300, 5)) * 2) / 2).astype(np.float32)
SCORES = X @ RANDOM.normal(size=(5, 3)) + np.sin(3 * X[:, :3])
HOLED = np.where(RANDOM.random(X.shape) < 0.15, np.float32("nan"), X)
TARGETS = {
    "two": (SCORES[:, 0] > 0) * 1,
    "three": SCORES.argmax(1),
    "numbered": SCORES.argmax(1) * 7 - 3,
    "real": SCORES[:, 0],
    "reals": SCORES,
}


def chain(*steps):
    return pipeline.make_pipeline(*steps)


def logistic():
    return linear_model.LogisticRegression()


CASES = {
    "logistic": (logistic(), X, "two"),
    "softmax": (chain(preprocessing.StandardScaler(), logistic()), X, "numbered"),
    "ridge": (chain(preprocessing.MinMaxScaler(), linear_model.Ridge()), X, "reals"),
    "support vectors": (chain(preprocessing.Normalizer(), svm.LinearSVR()), X, "real"),
    "imputed": (
        chain(impute.SimpleImputer(), preprocessing.Normalizer("l1"), logistic()),
        HOLED,
        "three",
    ),
    "binarized": (chain(preprocessing.Binarizer(threshold=0.5), logistic()), X, "three"),
    "categories": (chain(preprocessing.OneHotEncoder(), logistic()), np.round(X), "two"),
    "ordinals": (
        chain(preprocessing.OrdinalEncoder(), linear_model.Ridge()),
        (X * 6).astype(np.int64),
        "real",
    ),
    "tree": (tree.DecisionTreeClassifier(random_state=0), X, "numbered"),
    "forest of two": (ensemble.RandomForestClassifier(9, random_state=0), X, "two"),
    "forest of three": (ensemble.ExtraTreesClassifier(9, random_state=0), X, "three"),
    "forest of reals": (ensemble.RandomForestRegressor(7, max_depth=6, random_state=0), X, "reals"),
    "boosting of two": (ensemble.GradientBoostingClassifier(n_estimators=12), X, "two"),
    "boosting of three": (ensemble.GradientBoostingClassifier(n_estimators=12), X, "three"),
    "xgboost of two": (xgboost.XGBClassifier(n_estimators=12), HOLED, "two"),
    "xgboost of three": (xgboost.XGBClassifier(n_estimators=12), HOLED, "three"),
    "xgboost of reals": (xgboost.XGBRegressor(n_estimators=12), HOLED, "real"),
}


def exported(model, x, path):
    if isinstance(model, xgboost.XGBModel):
        made = onnxmltools.convert_xgboost(model, initial_types=[("X", FloatTensorType([None, 5]))])
    else:
        made = skl2onnx.to_onnx(model, x[:1])
    onnx.save(made, path)
    return path


@pytest.mark.parametrize("name", CASES)
def test_predicts_as_its_framework(name, tmp_path):
    model, x, target = CASES[name]
    seen = len(x) if name in ("categories", "ordinals") else 250
    model.fit(x[:seen], TARGETS[target][:seen])
    source, x = exported(model, x, tmp_path / "source.onnx"), x[200:]
    if target.startswith("real"):
        wanted = [model.predict(x).reshape(len(x), -1).astype(np.float32)]
    else:
        wanted = [model.predict(x).astype(np.int64), model.predict_proba(x).astype(np.float32)]
    for ending in ("onnx", "tflite"):
        assert_close(run_file(convert(source, tmp_path / f"m.{ending}"), {"X": x}), wanted)
    assert_close(run_c(convert(source, tmp_path / "m.c", "--shape", "100,5"), {"X": x}), wanted)


def test_a_named_class_becomes_its_position(tmp_path):
    model = logistic().fit(X, np.array(["tern", "gull", "auk"])[TARGETS["three"]])
    said = nnferry(
        "convert", exported(model, X, tmp_path / "source.onnx"), "-o", tmp_path / "m.onnx"
    )
    assert "auk, gull, tern" in said.stdout + said.stderr
    label, _ = run_file(tmp_path / "m.onnx", {"X": X}).values()
    assert list(model.classes_[label]) == list(model.predict(X))
