"""Answers, and the data frames that they turn into. pandas is imported only when it is needed."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from runcast import _native
from runcast._keywords import Path

if TYPE_CHECKING:
    import pandas as pd


class Answer:
    """The answer to any question but `predict`. It prints as the command does."""

    def __init__(self, parts: Sequence[_native.Answer | _Copy], call: str = "") -> None:
        self._parts = parts
        self._call = call

    @classmethod
    def joined(cls, shards: Sequence[Answer]) -> Answer:
        """The shards of a sweep, given in order, as one answer."""
        return cls([part for shard in shards for part in shard._parts])

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        trees = [json.loads(part.tree()) for part in self._parts]
        return {**trees[0], "results": [result for tree in trees for result in tree["results"]]}

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        """One for each scenario, in the order asked."""
        return list(self.to_dict()["results"])

    @cached_property
    def verdict(self) -> str | None:
        """Which option to take, in plain words, where several were weighed."""
        tree = self.to_dict()
        text: str | None = tree.get("verdict", tree.get("plan", {})).get("text")
        return text

    def to_pandas(self) -> pd.DataFrame:
        """A row for each scenario, with the columns of `--format csv`."""
        import pandas as pd

        tables = [json.loads(part.records()) for part in self._parts]
        return pd.DataFrame([row for _, rows in tables for row in rows], columns=tables[0][0])

    def trials(self) -> pd.DataFrame:
        """A row for each trial, with the columns of `--trials-csv`."""
        return self._long_table(percentiles=False)

    def percentiles(self) -> pd.DataFrame:
        """A row for each scenario and percentile, with the columns of `--percentiles-csv`."""
        return self._long_table(percentiles=True)

    def to_html(self, path: Path) -> None:
        """Writes the report of `--html`."""
        match self._parts:
            case [_native.Answer() as whole]:
                whole.write_html(path, self._call)
            case _:
                raise _native.Error(
                    "an answer that was joined from shards or pickled has no report\n"
                    "  help: call to_html where the whole answer is computed, or plot to_pandas()"
                )

    def _long_table(self, percentiles: bool) -> pd.DataFrame:
        import numpy as np
        import pandas as pd

        tables = [part.long_table(percentiles) for part in self._parts]
        groups = [group for text, _ in tables for group in json.loads(text)]
        lengths = [length for _, length in groups]
        if not any(lengths):
            raise _native.Error(
                "this answer holds no trials\n"
                "  help: a sweep needs keep_trials=True; a step, or a job that cannot run, has none"
            )
        frame: dict[Any, Any] = {}
        for name, values in pd.DataFrame([pivots for pivots, _ in groups]).items():
            # Categories keep a million rows of the same few names small.
            is_text = pd.api.types.infer_dtype(values) == "string"
            frame[name] = (values.astype("category") if is_text else values).array.repeat(lengths)
        for pieces in zip(*(columns for _, columns in tables), strict=True):
            arrays = [np.frombuffer(data, kind) for _, kind, data in pieces]
            frame[pieces[0][0]] = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        return pd.DataFrame(frame, copy=False)

    def __repr__(self) -> str:
        return "\n".join(part.text() for part in self._parts).rstrip()

    def __reduce__(self) -> tuple[type[Answer], tuple[list[_Copy]]]:
        return Answer, ([_Copy(part) for part in self._parts],)


class _Copy:
    """The views of an answer as plain data, which can travel between processes."""

    def __init__(self, part: _native.Answer | _Copy) -> None:
        self._tree, self._text, self._records = part.tree(), part.text(), part.records()
        self._long_tables = {kind: part.long_table(kind) for kind in (False, True)}

    def tree(self) -> str:
        return self._tree

    def text(self) -> str:
        return self._text

    def records(self) -> str:
        return self._records

    def long_table(self, percentiles: bool) -> tuple[str, list[tuple[str, str, bytearray]]]:
        # A frame takes the bytes over, and its user may change them.
        groups, columns = self._long_tables[percentiles]
        return groups, [(name, kind, data.copy()) for name, kind, data in columns]


class Predictions:
    """The answer of `predict`."""

    def __init__(self, tree: dict[str, Any]) -> None:
        self._tree = tree

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints: the rows, and their error where they have measurements."""
        return self._tree

    @property
    def results(self) -> list[dict[str, Any]]:
        """The rows in order, with the predicted columns added."""
        return list(self._tree["results"])

    def to_pandas(self) -> pd.DataFrame:
        """The same rows as a data frame."""
        import pandas as pd

        return pd.DataFrame(self.results)

    def __repr__(self) -> str:
        return repr(self.to_pandas())
