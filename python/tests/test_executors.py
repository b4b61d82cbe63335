import filecmp
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster, Worker, WorkerPlugin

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


def assert_is_the_whole_sweep(answer: runcast.Answer) -> None:
    whole = runcast.sweep(**GRID)
    assert len(whole.results) == 16
    assert answer.to_dict() == whole.to_dict()
    pd.testing.assert_frame_equal(answer.to_pandas(), whole.to_pandas(), check_exact=True)
    pd.testing.assert_frame_equal(answer.trials(), whole.trials(), check_exact=True)


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_a_pool_gives_the_whole_sweep(pool: Callable[[int], Executor]) -> None:
    runcast.sweep(**GRID).to_pandas()  # A forked worker must not depend on its parent's threads.
    with pool(2) as executor:
        assert_is_the_whole_sweep(runcast.sweep(**GRID, executor=executor, shards=5))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_a_pool_gives_the_whole_sweeps_report(pool: Callable[[int], Executor]) -> None:
    runcast.sweep(**GRID).to_html("whole.html")
    with pool(2) as executor:
        runcast.sweep(**GRID, executor=executor, shards=5).to_html("joined.html")
    assert filecmp.cmp("whole.html", "joined.html", shallow=False)


def test_a_workers_answer_has_the_same_report() -> None:
    job = {"model": "llama3-8b", "tokens": "1B", "on": "8xh100,8xb200", "trials": 100}
    runcast.compare(**job).to_html("here.html")
    with ProcessPoolExecutor(1) as pool:
        pool.submit(runcast.compare, **job).result().to_html("there.html")
    assert filecmp.cmp("here.html", "there.html", shallow=False)


@pytest.mark.parametrize("question", [runcast.run, runcast.sweep])
def test_a_report_is_refused_where_the_scenario_has_changed_since(
    question: Callable[..., runcast.Answer],
) -> None:
    Path("job.toml").write_text("market.usd_per_node_hour = 20")
    with ProcessPoolExecutor(1) as pool:
        job = {"model": "llama3-8b", "tokens": "1B", "on": "8xh100", "trials": 100}
        answer = pool.submit(question, "job.toml", **job).result()
    Path("job.toml").write_text("market.usd_per_node_hour = 30")
    with pytest.raises(runcast.Error, match="other figures here"):
        answer.to_html("report.html")
    assert not Path("report.html").exists()


def test_shards_join_into_the_whole_sweep_even_if_some_are_empty() -> None:
    shards = [runcast.sweep(**GRID, shard=f"{part}/20") for part in range(1, 21)]
    assert_is_the_whole_sweep(runcast.Answer.joined(shards))


def test_a_workers_error_reaches_the_caller() -> None:
    with ProcessPoolExecutor(2) as pool, pytest.raises(runcast.UsageError, match="did you mean"):
        runcast.sweep(**{**GRID, "model": "lama3-8b"}, executor=pool)


def test_dask_gives_the_whole_sweep_though_a_worker_is_killed() -> None:
    class DieInSecondTask(WorkerPlugin):
        started = 0

        def setup(self, worker: Worker) -> None:
            self.doomed = worker.name == 0 and not os.path.exists(marker)

        def transition(self, key: object, start: str, finish: str, **details: object) -> None:
            self.started += finish == "executing"
            if self.doomed and self.started == 2:
                Path(marker).touch()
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
