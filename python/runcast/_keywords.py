"""The keywords of the questions. Each is the flag of the same name, with `_` for `-`."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, TypeAlias, TypedDict

from runcast._native import UsageError

Path: TypeAlias = str | os.PathLike[str]
#: A file, or the tree that such a file holds.
Scenario: TypeAlias = Path | Mapping[str, Any]
#: A number, or text with a suffix such as "10B".
Amount: TypeAlias = float | str
Names: TypeAlias = Path | Sequence[Path]
Grid: TypeAlias = Mapping[str, str | Iterable[Any]]


class Keywords(TypedDict, total=False):
    """What every question takes. None is the same as leaving a keyword out."""

    model: Path | None
    tokens: Amount | None
    samples: Amount | None
    epochs: float | None
    seq_len: Amount | None
    method: str | None
    precision: str | None
    token_factor: float | None
    steps_done: Amount | None
    stack: Path | None
    on: Names | None
    gpus: int | None
    topology: Names | None
    provider: Names | None
    tier: Names | None
    price: float | None
    policy: str | Sequence[str] | None
    deadline: str | timedelta | None
    budget: Amount | None
    set: Mapping[str, Any] | None
    pilot: Names | None
    trials: int | None
    seed: int | None
    threads: int | None


def encode(scenarios: Iterable[Scenario | None], keywords: Mapping[str, Any]) -> str:
    """A question as JSON. Its files are made absolute, for a worker that is in another folder."""
    pilot = keywords.get("pilot")
    pilots = [pilot] if isinstance(pilot, str | os.PathLike) else pilot or []
    files = {
        "scenarios": [_anchored(scenario) for scenario in scenarios if scenario is not None],
        "pilot": [_anchored(pilot) for pilot in pilots],
    }
    try:
        return json.dumps({**keywords, **files}, default=_plain, allow_nan=False)
    except ValueError as cause:
        raise UsageError(f"an argument cannot be used: {cause}") from None


def _anchored(value: object) -> object:
    return os.path.abspath(value) if isinstance(value, str | os.PathLike) else value


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and pandas' numbers and arrays
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, set | frozenset | bytes):
        return list(value)
    raise TypeError(f"cannot use a {type(value).__name__}; give a number, text, a list or a dict")
