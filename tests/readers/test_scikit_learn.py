"""scikit-learn's models through skl2onnx, against scikit-learn."""

import numpy as np
import pytest
from outcomes import assert_c_matches_source, assert_gives, assert_survives_damage, noise, refusal
from skl2onnx import to_onnx
from sklearn import linear_model, neural_network, preprocessing
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import nnetgen

pytestmark = pytest.mark.filterwarnings("ignore")
X = noise(60, 5) * np.float32([1, 30, 0.01, 2, 5]) + 3
CLASSES = np.digitize(X[:, 0], [2.5, 3.5])


def exported(folder, model, targets):
    (path := folder / "model.onnx").write_bytes(
        to_onnx(model.fit(X, targets), X[:1]).SerializeToString()
    )
    return path


@pytest.mark.parametrize("labels", [[0, 1, 1], [-4, 7, 20], ["cat", "dog", "eel"]], ids=str)
@pytest.mark.parametrize("kind", [linear_model.LogisticRegression, neural_network.MLPClassifier])
def test_a_classifier_gives_its_label_and_its_scores(tmp_path, kind, labels):
    model = make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), kind())
    path = exported(tmp_path, model, np.array(labels)[CLASSES])
    for x in np.float32([X[1], X[2] * 3, [np.nan, 1, 3, -4, 2]])[:, None]:
        label = model.predict(x)
        label = [labels.index(label[0])] if label.dtype.kind == "U" else label
        assert_gives(path, [x], [label, model.predict_proba(x)])
    assert any("cat, dog, eel" in x for x in nnetgen.load(path).warnings) == ("cat" in labels)
    assert_c_matches_source(path, "ONNX Runtime")


@pytest.mark.parametrize(
    "steps",
    [
        (preprocessing.MinMaxScaler(), neural_network.MLPRegressor()),
        (preprocessing.RobustScaler(), preprocessing.Normalizer(), linear_model.Ridge()),
        (SelectKBest(k=3), preprocessing.Normalizer("l1"), linear_model.LinearRegression()),
        (PCA(3), preprocessing.Binarizer(threshold=0.5), linear_model.Ridge()),
    ],
)
def test_regressors(tmp_path, steps):
    path = exported(tmp_path, model := make_pipeline(*steps), CLASSES + 1.0)
    assert_gives(path, [X[3:4]], [model.predict(X[3:4]).reshape(1, 1)])
    assert_survives_damage(path, 40)


def test_a_tree_is_refused_by_name(tmp_path):
    assert "TreeEnsembleClassifier" in refusal(
        exported(tmp_path, DecisionTreeClassifier(), CLASSES)
    )
