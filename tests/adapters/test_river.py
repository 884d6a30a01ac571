import numpy as np
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing

import omdkit
from omdkit.adapters.river import OMDClassifier, OMDRegressor


@pytest.mark.parametrize(
    "estimator",
    [OMDClassifier(), OMDClassifier(multiclass=False), OMDRegressor()],
    ids=["multiclass", "binary", "regression"],
)
def test_check_estimator(estimator):
    checks.check_estimator(estimator)


def test_progressive_validation_gives_the_models_own_loss():
    X, y = zip(*datasets.Phishing(), strict=True)
    scores = omdkit.preset("auto").learn(X, y)
    found = evaluate.progressive_val_score(
        datasets.Phishing(), OMDClassifier(multiclass=False), metrics.LogLoss()
    )
    assert found.get() == pytest.approx(np.logaddexp(0, np.where(y, -scores, scores)).mean())


def test_a_pipeline_with_classes_that_come_as_they_like():
    pipeline = preprocessing.StandardScaler() | OMDClassifier()
    assert (
        evaluate.progressive_val_score(datasets.ImageSegments(), pipeline, metrics.Accuracy()).get()
        > 0.85
    )
