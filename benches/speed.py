"""The cases of speed.rs, timed through `import runcast`.

Run `python benches/speed.py` with the package installed, or add `step` for a group. Where the
command writes CSV, a case goes as far as a data frame, and otherwise as far as the printed table.
"""

import contextlib
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas  # noqa: F401 (imported now, so that no case pays for it)

import runcast

SAMPLES = 5
MOST_SECONDS = 10

Keywords = dict[str, Any]
FIRST: Keywords = {
    "model": "llama3-8b",
    "tokens": "10B",
    "on": "8xh100,8xb200",
    "provider": "coreweave",
    "tier": "spot",
}
SPOT_MONTH: Keywords = {
    "model": "llama3-8b",
    "on": "32xh100",
    "provider": "custom",
    "tier": "spot",
    "threads": 1,
    "set": {
        "workload.steps": 1296000,
        "step.time": "2s",
        "market.usd_per_node_hour": 20,
        "market.capacity.mean_up": "3h",
        "market.capacity.mean_down": "20min",
        "failures.node_mtbf": "never",
        "checkpoint.interval": "30min",
        "checkpoint.save": "60s",
    },
}
SPOT: Keywords = {
    "model": "llama3-8b",
    "on": "32xh100",
    "provider": "aws",
    "tier": "spot",
    "deadline": "60d",
}
SMALL: Keywords = {"model": "llama3-8b", "tokens": "10B", "on": "8xh100"}
GIVEN_LAYOUT = {
    "tp": 8,
    "cp": 1,
    "zero": 1,
    "micro_batch": 1,
    "recompute": "none",
    "pp": 16,
    "vpp": 8,
}
PLANS: dict[str, Keywords] = {
    "llama3-8b": {"tokens": "100B", "deadline": "10d"},
    "llama3-70b": {"tokens": "1T", "deadline": "30d"},
    "deepseek-v3": {"tokens": "1T", "deadline": "30d"},
}
EXPERTS = {"qwen3-30b-a3b": "64xh100", "deepseek-v3": "2048xh100"}


def step_405b(gpus: int, layout: Keywords) -> str:
    job = {"workload": {"model": "llama3-405b", "global_batch": gpus // 8}, "layout": layout}
    return str(runcast.step(job, on=f"{gpus}xh100"))


def importer(kind: Any, file: str, **flags: object) -> Callable[[int], object]:
    return lambda rows: runcast.import_file(kind, f"{file}-{rows}", output="out.toml", **flags)


#: Each case's sizes, and its work at one of them.
CASES: dict[str, tuple[Sequence[Any], Callable[[Any], object]]] = {
    "first_command": ([1, 2], lambda n: str(runcast.compare(**FIRST, threads=n))),
    "run_spot_month": ([10**5, 10**6], lambda n: str(runcast.run(**SPOT_MONTH, trials=n))),
    "run_default_spot": (["50B", "500B"], lambda n: str(runcast.run(**SPOT, tokens=n))),
    "run_policy": (
        ["wait", "failover", "fallback", "deadline", "elastic"],
        lambda policy: str(runcast.run(**SPOT, tokens="50B", policy=policy)),
    ),
    "run_with_failures": (
        [2048, 16384],
        lambda n: str(runcast.run(model="llama3-405b", tokens="8T", on=f"{n}xh100", price=20)),
    ),
    "run_trials_to_pandas": (
        [10**5, 10**6],
        lambda n: runcast.run(**SMALL, tier="spot", trials=n).trials(),
    ),
    "run_trials_to_html": (
        [10**5, 10**6],
        lambda n: runcast.run(**SMALL, tier="spot", trials=n).to_html("report.html"),
    ),
    "step_405b": ([16384, 163840], lambda n: step_405b(n, GIVEN_LAYOUT)),
    "step_search_405b": ([16384, 163840], lambda n: step_405b(n, {})),
    "step_search_gpt3": (
        [512, 6144],
        lambda n: str(runcast.step(model="gpt3-175b", on=f"{n}xa100")),
    ),
    "step_search_experts": (
        list(EXPERTS),
        lambda model: str(runcast.step(model=model, on=EXPERTS[model])),
    ),
    "step_search_uneven": (
        [120, 1200],
        lambda n: str(runcast.step(model="llama3-8b", on=f"{n}xrtx-4090", global_batch=2400)),
    ),
    "predict": ([1000, 10**4], lambda n: runcast.predict(f"runs-{n}").to_pandas()),
    "collective": ([10**4, 10**5], lambda n: runcast.collective(f"collectives-{n}").to_pandas()),
    "plan": (list(PLANS), lambda model: str(runcast.plan(model=model, **PLANS[model]))),
    "sweep": (
        [1000, 10**4],
        lambda n: runcast.sweep(**SMALL, trials=1000, vary={"price": f"1..{n}:1"}).to_pandas(),
    ),
    "import_log": ([10**4, 10**5], importer("log", "log")),
    "import_trace": ([10**4, 10**5], importer("trace", "trace", nodes=1)),
    "import_prices": ([1000, 10**4], importer("prices", "prices", provider="mine")),
    "import_topology": ([1000, 10**4], importer("topology", "slurm", gpu="h100")),
}


def write_inputs(measured_runs: Path) -> None:
    """The files of speed.rs, named `KIND-ROWS`."""
    header, *runs = measured_runs.read_text(encoding="utf-8").splitlines()
    kinds: dict[str, tuple[str, Callable[[int], str]]] = {
        "runs": (header, lambda row: runs[row % len(runs)]),
        "collectives": (
            "op,gpu,gpus,bytes",
            lambda row: f"all_reduce,b200,{8 << row % 8},{1024 * (row + 1)}",
        ),
        "log": (
            "training",
            lambda row: (
                f" iteration {row + 1}/ 999999 | elapsed time per iteration (ms): "
                f"{900 + row % 7}.0 | global batch size: 64 |"
            ),
        ),
        "trace": (
            "time,nodes",
            lambda row: f"{1_700_000_000 + 300 * row},{int(row * row % 1009 < 700)}",
        ),
        "prices": (
            "gpu,gpus,instance,usd_per_hour,date",
            lambda row: f"H100 SXM,8,node{row},{20 + row % 30},2026-12-01",
        ),
        "slurm": ("", lambda row: f"SwitchName=s{row} Nodes=n{row}-[1-4]"),
    }
    for kind, (first, line) in kinds.items():
        for rows in (1000, 10**4, 10**5):
            with open(f"{kind}-{rows}", "w", encoding="utf-8") as file:
                file.write(f"{first}\n")
                file.writelines(f"{line(row)}\n" for row in range(rows))


@contextlib.contextmanager
def muted_standard_error() -> Iterator[None]:
    """An import says there what it read, from below Python's own streams."""
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def median_seconds(work: Callable[[Any], object], size: object) -> float:
    samples: list[float] = []
    while len(samples) < SAMPLES and sum(samples) < MOST_SECONDS:
        start = time.perf_counter()
        work(size)
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def peak_mib() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def main(group: str = "") -> None:
    # A process has only one peak, so this comes first.
    if group in "memory":
        runcast.run(**SMALL, tier="spot", trials=10**6).trials()
        print(f"A million trials to pandas peak at {peak_mib():.0f} MiB.\n")
    measured_runs = Path(__file__).resolve().parents[1] / "calibration/runs.csv"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), muted_standard_error():
        write_inputs(measured_runs)
        print(f"{'case':22}{'size':>14}{'median s':>11}")
        for name, (sizes, work) in CASES.items():
            for size in sizes if group in name else []:
                print(f"{name:22}{size:>14}{median_seconds(work, size):11.4f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
