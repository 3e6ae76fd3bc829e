import os
import pickle
import signal
import sys
import time
from functools import partial

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream

import icon_stats
from icon_stats import IconError, voxel_map
from icon_stats._util.threads import runner_for
from icon_stats.data.layers.layer import Layer

N = 32
SHAPE = (64, 64, 60)  # wide enough for 15 jobs a pass
OPTIONS = {"n_boot": 30, "n_perm": 19, "seed": 0}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def cohort():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.normal(size=N), "site": random.choice([*"abc"], N)})
    scans = (random.normal(size=(*SHAPE, N)) + table.age.to_numpy()).astype(np.float32)
    table.loc[7, "age"] = np.nan
    return icon_stats.read_nifti(nib.Nifti1Image(scans, np.eye(4))), table


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), check_exact=True)


def test_a_cluster_gives_the_numbers_of_threads(client, cohort):
    store, table = cohort
    layers = {"stored": store["voxels"], "array": store["voxels"].block(0, 20).astype(float)}
    with get_task_stream(client) as stream:
        found = icon_stats.fit(layers, table, client=client, **OPTIONS)
    assert_same(found, icon_stats.fit(layers, table, **OPTIONS))
    assert len({task["worker"] for task in stream.data if "block" in str(task["key"])}) == 2


def test_voxel_map(client, cohort):
    maps = [voxel_map(*cohort, concept="age", client=c) for c in (client, None)]
    np.testing.assert_array_equal(maps[0].get_fdata(), maps[1].get_fdata())


def test_work_is_sent_once_and_results_keep_their_order(client):
    class Work:
        sent = 0

        def __reduce__(self):
            Work.sent += 1
            return partial, (lambda job: time.sleep(0.01 * (job[0] % 3)) or job,)

    jobs = [[number] for number in range(30)]
    assert list(runner_for(client)(Work(), jobs)) == jobs
    assert Work.sent <= 3  # Dask also pickles what it submits to name it.


def test_few_jobs_wait_at_any_time(client):
    results = runner_for(client)(abs, range(1000))
    assert next(results) == 0
    assert len(client.futures) < 12
    results.close()


def test_a_workers_refusal_reaches_the_user(client, cohort):
    store, table = cohort
    values = store["voxels"].block(0, 3000)
    values[9, 2000] = np.nan
    with pytest.raises(IconError, match=r"NaN in row 9 .* column 2000"):
        icon_stats.fit(values, table, client=client)
    scans = nib.Nifti1Image(values.T[None, None, :9], np.eye(4))
    gone = pickle.loads(pickle.dumps(icon_stats.read_nifti(scans)))
    with pytest.raises(IconError, match="every worker must see it"):
        icon_stats.fit(gone, table, client=client)


def test_client_must_be_an_open_client(client, cohort):
    with pytest.raises(IconError, match="a LocalCluster was given"):
        icon_stats.fit(*cohort, client=client.cluster)
    with Client(client.cluster, set_as_default=False) as closed:
        pass
    with pytest.raises(IconError, match="closed"):
        icon_stats.fit(*cohort, client=closed)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_worker_killed_amid_the_work(client, cohort, tmp_path):
    store, table = cohort
    mark, parent = tmp_path / "killed", os.getpid()

    class Fatal(Layer):
        """Kills the first worker that reads the middle of the layer."""

        def __init__(self, source):
            self.source, self.shape, self.dtype = source, source.shape, source.dtype

        def block(self, start, stop):
            if start <= 120_000 < stop and os.getpid() != parent and not mark.exists():
                mark.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return self.source.block(start, stop)

    workers = client.run(os.getpid).values()
    found = icon_stats.fit({"voxels": Fatal(store["voxels"])}, table, client=client, **OPTIONS)
    assert int(mark.read_text()) in workers
    assert_same(found, icon_stats.fit(store, table, **OPTIONS))
