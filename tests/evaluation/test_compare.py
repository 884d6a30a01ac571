import json

import numpy as np
import pytest
from sklearn import metrics
from streams import mean_loss
from support import LOGISTIC, few_of, state_of, stream

import omdkit


@pytest.mark.full
def test_compare_gives_each_models_own_progressive_metrics():
    X, y = stream(2000)
    specs = {
        "auto": "auto",
        "slow": {"reg": "euclidean", "rule": LOGISTIC | {"eta": 1e-4}},
        "l1": {"preset": "rda", "loss": "logistic", "l1": 0.03},
    }
    ranking = omdkit.compare(specs, X, y)
    assert ([result.name for result in ranking.results], ranking.metric) == (
        ["auto", "l1", "slow"],
        "log_loss",
    )
    for result in ranking.results:
        alone = omdkit.from_spec(result.model.spec)
        scores = alone.learn(X, y)
        assert state_of(alone) == state_of(result.model)
        assert result.metrics == pytest.approx(
            {
                "log_loss": metrics.log_loss(y, 1 / (1 + np.exp(-scores))),
                "error_rate": np.mean(y * scores <= 0),
            }
        )
        assert result.nonzero_weights == np.count_nonzero(alone.weights)
        rows, losses = result.curve
        assert losses[40] == pytest.approx(mean_loss("binary", scores[: rows[40]], y[: rows[40]]))
    assert json.loads(ranking.to_json())["results"][0]["spec"] == ranking.winner.model.spec
    assert "<td>slow</td>" in ranking._repr_html_()
    assert len(ranking.plot().lines) == 3


@pytest.mark.parametrize("on_bad", ["raise", "skip"])
@pytest.mark.parametrize("specs", few_of([None, ["auto", "dual_averaging"]], bool))
def test_a_model_that_diverges_is_reported_and_the_others_go_on(specs, on_bad):
    X, y = stream(500)
    task = specs and "regression"
    ranking = omdkit.compare(specs, 1e4 * X, y + X[:, 0], task=task, on_bad=on_bad)
    results = {result.name: result for result in ranking.results}
    assert "diverged at X, row" in results["dual_averaging"].failure
    assert (ranking.task, results["auto"].rows, results["auto"].failure) == (
        "regression",
        500,
        None,
    )
    assert "perceptron" not in results
    assert ranking.results[-1].failure


def test_a_bad_row_is_the_datas_fault():
    X, y = stream()
    X[7, 0] = np.inf
    with pytest.raises(omdkit.RowError, match="row 7: .*infinite"):
        omdkit.compare(["auto", "perceptron"], X, y)
    assert omdkit.compare(["auto", "perceptron"], X, y, on_bad="skip").skipped == 1


def test_compare_gives_its_task_to_specs_that_state_none():
    X = stream(200)[0]
    ranking = omdkit.compare(["auto", "vaw"], X, X[:, 0], task="regression")
    assert [result.model.spec["task"] for result in ranking.results] == ["regression"] * 2
