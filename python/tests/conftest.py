import shlex
import subprocess
import sysconfig
from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def program() -> str:
    """The `runcast` command that was installed with the package."""
    return str(Path(sysconfig.get_path("scripts"), "runcast"))


@pytest.fixture
def command(program: str) -> Callable[[str], str]:
    def output(arguments: str) -> str:
        done = subprocess.run(
            [program, *shlex.split(arguments)], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return output
