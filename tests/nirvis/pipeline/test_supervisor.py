import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nirvis.errors import StorageError
from nirvis.pipeline.supervisor import SupervisedProcess, TaskOutcome
from tests.support.pool_tasks import create_handler, fail_initialization

REPOSITORY_ROOT = Path(__file__).parents[3]
TIMEOUT_S = 120
PROGRAM = """
from nirvis.pipeline.supervisor import SupervisedProcess
from tests.support.pool_tasks import create_handler

print("main")
print(next(SupervisedProcess(create_handler).run("valid", 120)))
"""


@pytest.fixture(scope="module")
def process():
    with SupervisedProcess(create_handler) as process:
        yield process


def describe_child(process):
    """Return the child's process ID, temporary directory and shared value."""
    description, _ = process.run("describe", TIMEOUT_S)
    return description


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_S
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("task", "expected_events"),
    [
        ("valid", ["result", TaskOutcome("completed")]),
        ("invalid", [TaskOutcome("rejected", "a.obj is empty.")]),
        ("bug", [TaskOutcome("failed", "KeyError: 'uv'")]),
    ],
)
def test_process_is_reused_after_a_result_or_an_exception(process, task, expected_events):
    pid = describe_child(process)[0]
    assert list(process.run(task, TIMEOUT_S)) == expected_events
    assert describe_child(process)[0] == pid


def test_storage_error_is_raised_in_the_parent(process):
    with pytest.raises(StorageError, match="The disk is full"):
        list(process.run("disk full", TIMEOUT_S))


def test_crash_reports_the_exit_code_and_the_replacement_has_the_shared_value(process):
    process.set_shared_value(3)
    _, temporary_directory, shared_value = describe_child(process)
    assert shared_value == 3
    (outcome,) = process.run("crash", TIMEOUT_S)
    assert outcome.status == "crashed" and "exit code -9" in outcome.error
    assert not temporary_directory.exists()
    assert describe_child(process)[2] == 3


def test_timeout_counts_from_the_last_event(process):
    describe_child(process)  # excludes the start-up time
    assert list(process.run("slow", timeout_s=1.2))[-1].status == "completed"  # it takes 1.5 s
    assert list(process.run("hang", timeout_s=0.2))[-1].status == "timeout"


def test_cancellation_kills_the_process(process):
    pid, events = describe_child(process)[0], []
    for event in process.run("hang", TIMEOUT_S, should_continue=lambda: not events):
        events.append(event)
    assert events == ["started", TaskOutcome("cancelled")]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_death_between_tasks_does_not_fail_the_next_task(process):
    pid = describe_child(process)[0]
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert list(process.run("valid", TIMEOUT_S))[-1].status == "completed"


def test_initializer_error_is_the_outcome_of_the_task():
    with SupervisedProcess(fail_initialization) as process:
        assert list(process.run("valid", TIMEOUT_S)) == [TaskOutcome("setup_failed", "No GPU was found.")]


def test_child_changes_neither_the_environment_nor_the_output_of_the_parent(monkeypatch, tmp_path, capfd):
    (tmp_path / "sitecustomize.py").write_text("print('start-up banner', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    expected_environment = dict(os.environ)
    with SupervisedProcess(create_handler) as process:
        assert describe_child(process)[0] != os.getpid()
    assert dict(os.environ) == expected_environment
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("mode", ["script", "command", "stdin"])
def test_main_program_needs_no_guard(mode, tmp_path):
    (script := tmp_path / "script.py").write_text(PROGRAM)
    arguments = {"script": [script], "command": ["-c", PROGRAM], "stdin": ["-"]}[mode]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
    result = subprocess.run(
        [sys.executable, *arguments], input=PROGRAM, env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "main\nresult\n", "")


def test_busy_child_cleans_up_when_its_parent_is_killed():
    program = """
import os
from nirvis.pipeline.supervisor import SupervisedProcess
from tests.support.pool_tasks import create_handler

process = SupervisedProcess(create_handler)
print(list(process.run("describe", 120))[0][1], flush=True)
for _ in process.run("hang", 120):
    os.kill(os.getpid(), 9)
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    temporary_directory = Path(result.stdout.strip())
    assert result.returncode == -signal.SIGKILL and temporary_directory.name.startswith("nirvis-")
    wait_until(lambda: not temporary_directory.exists())
