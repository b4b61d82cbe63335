"""The built-in entries and the user's own files. The commands' own parser checks the arguments."""

import json
import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from runcast import _native
from runcast._keywords import Path, to_json


def catalog(kind: str) -> list[dict[str, Any]]:
    """The built-in models, gpus, topologies, offers, profiles or stacks, as `list` gives them."""
    entries: list[dict[str, Any]] = _evaluate(["list"], [kind], {})
    return entries


def show(kind: str, name: Path) -> dict[str, Any]:
    """One entry's figures, dates and sources, by its built-in name or its file."""
    entry: dict[str, Any] = _evaluate(["show"], [kind, name], {})
    return entry


def import_file(
    kind: Literal["topology", "prices", "trace", "log", "nccl"],
    *files: Path,
    output: Path,
    **flags: object,
) -> pathlib.Path:
    """Saves another tool's file in runcast's form, as `import` does, and gives the new path."""
    _evaluate(["import", kind], files, {"output": output, **flags})
    return pathlib.Path(output).absolute()


def calibrate(*files: Path, output: Path, **flags: object) -> pathlib.Path:
    """Fits the step model to measurements, saves the fit, and gives its path, for `pilot`."""
    _evaluate(["calibrate"], files, {"output": output, **flags})
    return pathlib.Path(output).absolute()


def _evaluate(command: list[str], operands: Iterable[Path], flags: Mapping[str, object]) -> Any:
    words = ["runcast", *command]
    for name, value in json.loads(to_json(flags)).items():
        flag = f"--{name.replace('_', '-')}"
        match value:
            case None | False:
                pass
            case True:
                words.append(flag)
            case dict():
                words += [f"{flag}={key}={_text(inner)}" for key, inner in value.items()]
            case list():
                words += [f"{flag}={item}" for item in value]
            case _:
                words.append(f"{flag}={value}")
    words += ["--", *(os.fspath(operand) for operand in operands)]
    return json.loads(_native.evaluate(words))


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
