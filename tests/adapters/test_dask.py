"""On a real cluster of processes on loopback."""

import json
import os

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client, WorkerPlugin
from support import run_python, state_of, stream

import omdkit
from omdkit.adapters.dask import train

pytestmark = pytest.mark.full

X, Y = stream(1000)
FRAME = pd.DataFrame(X).add_prefix("x").assign(group=np.repeat([*"abcdefghij"], 100), y=Y + X[:, 0])


def cluster(workers, **options):
    return Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
        **options,
    )


@pytest.fixture(scope="module")
def client():
    with cluster(2) as client:
        yield client


@pytest.fixture
def shards(tmp_path):
    for k in range(10):
        FRAME[100 * k : 100 * (k + 1)].to_csv(tmp_path / f"{k}.csv", index=False)
    return sorted(tmp_path.glob("*.csv"))


def test_vaw_equals_the_single_machine_model(client, shards):
    single = omdkit.preset("vaw")
    single.learn(FRAME.drop(columns="y"), FRAME["y"])
    for data in (shards, dask.dataframe.from_pandas(FRAME, npartitions=3)):
        model = train("vaw", data, "y", client=client)
        assert model.named_weights() == pytest.approx(single.named_weights(), rel=1e-8, abs=0)
        assert model.rounds == 1000


def test_a_worker_killed_mid_run_changes_nothing(client, shards, tmp_path):
    class DieOnce(WorkerPlugin):
        name, marker, started = "die-once", str(tmp_path / "died"), 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.started == 3 and not os.path.exists(self.marker):  # noqa: PTH110
                os.mkdir(self.marker)  # noqa: PTH102
                os._exit(1)

    spec = {"preset": "auto", "loss": "squared"}
    wanted = state_of(train(spec, shards, client="synchronous"))
    client.register_plugin(DieOnce())
    assert state_of(train(spec, shards, client=client)) == wanted
    assert (tmp_path / "died").exists()
    client.wait_for_workers(2)


def test_a_bad_shard_is_named_with_its_line(client, shards):
    for shard in shards[4], shards[9]:
        shard.write_text(shard.read_text() + "1,2\n")
    with pytest.raises(omdkit.RowError, match=r"4\.csv, line 102: it has 2 cells"):
        train("vaw", shards, client=client)
    assert train("vaw", shards, client=client, on_bad="skip").rounds == 1000


def test_only_the_options_of_read_are_taken(shards):
    with pytest.raises(omdkit.errors.SpecError, match="no key 'max_index'"):
        train("vaw", shards, max_index=5)


def test_a_plugin_missing_on_the_workers_is_named(shards):
    with (
        cluster(1, env={"OMDKIT_NO_PLUGINS": "1"}) as bare,
        pytest.raises(omdkit.OmdkitError, match="a worker cannot build.*omdkit-ftrl"),
    ):
        train({"preset": "ftrl", "loss": "squared"}, shards, client=bare)


def test_the_command_line(client, shards, tmp_path):
    for scheduler in (client.scheduler.address, "local"):
        done = run_python(
            "-m",
            "omdkit",
            "train",
            *shards,
            "--preset",
            "rls",
            "--scheduler",
            scheduler,
            "--save",
            tmp_path / "m.omd",
            "--json",
        )
        assert json.loads(done.stdout)["rows"] == 1000
        assert (
            state_of(omdkit.load(tmp_path / "m.omd"))[1]
            == state_of(train({"preset": "rls", "missing": "absent"}, shards, client=client))[1]
        )


def test_a_frames_whole_number_names_and_codes_are_read_as_without_dask(client):
    frame = pd.DataFrame(X[:, :2]).assign(shop=np.arange(1000) % 3, y=Y)
    frame.columns = [0, 1, 2, 3]
    (single := omdkit.preset("vaw", categorical=[2])).learn(frame[[0, 1, 2]], Y)
    data = dask.dataframe.from_pandas(frame, npartitions=3)
    model = train("vaw", data, 3, categorical=[2], client=client)
    np.testing.assert_allclose(model.predict(frame[[0, 1, 2]]), single.predict(frame[[0, 1, 2]]))
