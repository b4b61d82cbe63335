import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import runcast

# One GPU cannot hold the model, so the first shards have only infeasible points.
GRID = {
    "model": "llama3-8b",
    "tokens": "1B",
    "on": "8xh100",
    "trials": 100,
    "keep_trials": True,
    "vary": {"gpus": [1, 8, 16, 32], "tier": ["spot", "on-demand"], "tokens": ["1B", "2B"]},
}


def assert_is_the_whole_sweep(answer):
    whole = runcast.sweep(**GRID)
    assert len(whole.results) == 16
    assert answer.to_dict() == whole.to_dict()
    pd.testing.assert_frame_equal(answer.to_pandas(), whole.to_pandas(), check_exact=True)
    pd.testing.assert_frame_equal(answer.trials(), whole.trials(), check_exact=True)


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_a_pool_gives_the_whole_sweep(pool):
    runcast.sweep(**GRID).to_pandas()  # A forked worker must not depend on its parent's threads.
    with pool(2) as executor:
        assert_is_the_whole_sweep(runcast.sweep(**GRID, executor=executor, shards=5))


def test_shards_join_into_the_whole_sweep_even_if_some_are_empty():
    shards = [runcast.sweep(**GRID, shard=f"{part}/20") for part in range(1, 21)]
    assert_is_the_whole_sweep(runcast.Answer.joined(shards))


def test_a_workers_error_reaches_the_caller():
    with ProcessPoolExecutor(2) as pool, pytest.raises(runcast.UsageError, match="did you mean"):
        runcast.sweep(**{**GRID, "model": "lama3-8b"}, executor=pool)


def test_dask_gives_the_whole_sweep_though_a_worker_is_killed():
    class DieInSecondTask(WorkerPlugin):
        started = 0

        def setup(self, worker):
            self.doomed = worker.name == 0 and not os.path.exists(marker)

        def transition(self, key, start, finish, **details):
            self.started += finish == "executing"
            if self.doomed and self.started == 2:
                open(marker, "w").close()
                os.kill(os.getpid(), signal.SIGKILL)

    marker = os.path.abspath("killed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(DieInSecondTask())
        watchdog = threading.Timer(300, client.close)
        watchdog.start()
        try:
            answer = runcast.sweep(**GRID, executor=client.get_executor())
        finally:
            watchdog.cancel()
    assert os.path.exists(marker)
    assert_is_the_whole_sweep(answer)
