"""The questions, one for each command."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from runcast import _native
from runcast._answers import Answer, Predictions
from runcast._keywords import Amount, Grid, Keywords, Names, Path, Scenario, encode

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd

DEFAULT_SHARDS = 64


def run(scenario: Scenario | None = None, **keywords: Unpack[Keywords]) -> Answer:
    """How long will this run take, and what will it cost?"""
    return _ask("run", [scenario], keywords)


def compare(
    *scenarios: Scenario,
    vary: Grid | None = None,
    usd_per_day: Amount | None = None,
    **keywords: Unpack[Keywords],
) -> Answer:
    """Which is better, by how much, and how surely?"""
    return _ask("compare", scenarios, {"vary": vary, "usd_per_day": usd_per_day, **keywords})


def sweep(
    *scenarios: Scenario,
    vary: Grid | None = None,
    keep_trials: bool = False,
    shard: str | None = None,
    executor: Executor | None = None,
    shards: int = DEFAULT_SHARDS,
    **keywords: Unpack[Keywords],
) -> Answer:
    """A grid of scenarios, a result each, as in `vary={"gpus": [8, 16], "tier": "spot,on-demand"}`.

    `shard="2/4"` computes the second of four parts. With an `executor`, the grid is cut into at
    most `shards` tasks of one thread each, unless `threads` says otherwise. Either way the numbers
    are those of the whole sweep on one machine.
    """
    given = {"vary": vary, "keep_trials": keep_trials or None, "shard": shard, **keywords}
    if executor is None:
        return _ask("sweep", scenarios, given)
    if shard is not None or shards < 1:
        raise _native.UsageError("with an executor, leave out `shard`, and keep `shards` above 0")
    question = encode(scenarios, {**given, "threads": keywords.get("threads") or 1})
    count = min(shards, _native.count_points(question))
    tasks = [executor.submit(_shard, question, f"{part + 1}/{count}") for part in range(count)]
    try:
        return Answer.joined([task.result() for task in tasks])
    except BaseException:
        for task in tasks:
            task.cancel()
        raise


def plan(
    scenario: Scenario | None = None,
    *,
    confidence: float | None = None,
    usd_per_day: Amount | None = None,
    min_gpus: int | None = None,
    max_gpus: int | None = None,
    **keywords: Unpack[Keywords],
) -> Answer:
    """What should I rent, and how should I set it up? The best plan is the first result."""
    own = {"confidence": confidence, "usd_per_day": usd_per_day}
    return _ask("plan", [scenario], {**own, "min_gpus": min_gpus, "max_gpus": max_gpus, **keywords})


def sensitivity(scenario: Scenario | None = None, **keywords: Unpack[Keywords]) -> Answer:
    """Which inputs move a run's cost and finish most? `to_pandas()` has a row for each."""
    return _ask("sensitivity", [scenario], keywords)


def step(
    scenario: Scenario | None = None, *, every_rank: bool = False, **keywords: Unpack[Keywords]
) -> Answer:
    """Where do one step's time and memory go?"""
    return _ask("step", [scenario], {"every_rank": every_rank or None, **keywords})


def predict(
    runs: Path | pd.DataFrame | Sequence[Mapping[str, Any]],
    *,
    pilot: Names | None = None,
    threads: int | None = None,
) -> Predictions:
    """Step time and memory for each row of a CSV file, a data frame or a list of dicts."""
    keywords = encode([], {"pilot": pilot, "threads": threads})
    if isinstance(runs, str | os.PathLike):
        return Predictions(json.loads(_native.predict(os.fspath(runs), None, keywords)))
    import pandas as pd

    # A gap would otherwise turn a column's whole numbers into floats.
    text = pd.DataFrame(runs).convert_dtypes().to_csv(index=False)
    return Predictions(json.loads(_native.predict("runs", text, keywords)))


def _ask(command: str, scenarios: Sequence[Scenario | None], keywords: Mapping[str, Any]) -> Answer:
    question = encode(scenarios, keywords)
    return Answer([_native.ask(command, question)], _call(command, json.loads(question)))


def _shard(question: str, shard: str) -> Answer:
    return Answer([_native.ask("sweep", json.dumps({**json.loads(question), "shard": shard}))])


def _call(command: str, keywords: dict[str, Any]) -> str:
    """The call as it could be typed again."""
    arguments = [repr(scenario) for scenario in keywords.pop("scenarios")]
    arguments += [f"{key}={value!r}" for key, value in keywords.items() if value not in (None, [])]
    return f"runcast.{command}({', '.join(arguments)})"
