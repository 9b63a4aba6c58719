import json
from dataclasses import dataclass

import pytest
import torch

from recognition import Model
from recognition.cli import run_command
from recognition.models.compact import SmallNet
from tests.support.pattern_datasets import write_pattern_dataset


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    def parse_json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture(autouse=True)
def isolate_cache_and_limit_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)


@pytest.fixture
def run_cli(capsys):
    """A function that runs a command in this process, as `python -m` would."""

    def run_and_capture(command, *arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            run_command(command, list(map(str, arguments)))
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_and_capture


@pytest.fixture
def dataset(tmp_path):
    return write_pattern_dataset(tmp_path / "data")


@pytest.fixture
def model_path(tmp_path):
    """An untrained network, which suffices to distinguish the patterns."""
    torch.manual_seed(0)
    Model("small", SmallNet(16)).save(tmp_path / "model.pt")
    return tmp_path / "model.pt"
