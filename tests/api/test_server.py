"""Starting and restarting `python -m api`."""

import stat
import subprocess
import sys

import pytest

from render_worker.service.data_directory import DataDirectory
from tests.support.live_service import LiveService, is_alive, list_descendants, wait_until


def run_module(service, module, *arguments, missing_module=None):
    """Run `python -m module` in the service's environment, optionally as if `missing_module` were not installed."""
    hide_module = f"sys.modules[{missing_module!r}] = None" if missing_module else "pass"
    code = f"import runpy, sys; {hide_module}; runpy.run_module({module!r}, run_name='__main__')"
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=service.environment, capture_output=True, text=True, timeout=120)


def test_locked_data_directory_is_rejected(tmp_path):
    with LiveService(tmp_path) as service, DataDirectory(service.data_directory).open_exclusive():
        result = run_module(service, "api", "--port", "0")
    assert result.returncode == 2
    assert "locked by another API process" in result.stderr


def test_data_directory_of_a_newer_format_is_rejected(tmp_path):
    (tmp_path / "service.json").write_text('{"format": 99}')
    with LiveService(tmp_path, data=tmp_path) as service:
        result = run_module(service, "api", "--port", "0")
    assert result.returncode == 2
    assert "format 99" in result.stderr


def test_second_service_in_one_redis_database_reports_the_conflict(tmp_path):
    (tmp_path / "second").mkdir()
    with LiveService(tmp_path) as first_service:
        first_service.start_redis()
        first_service.start_api()
        with LiveService(tmp_path / "second", redis_url=first_service.redis_url) as second_service:
            second_service.start_api()
            status = second_service.get_status(second_service.create_dataset({}))
        assert "Another nirvis service uses the database" in status["waiting"]
        assert first_service.http.get("/health").json()["redis"] == "up"


@pytest.mark.parametrize(
    ("command", "missing_module", "extra"),
    [
        (["api", "--port", "0"], "fastapi", "api"),
        (["render_worker", "worker"], "celery", "worker"),
    ],
)
def test_command_without_its_extra_names_the_extra(tmp_path, command, missing_module, extra):
    with LiveService(tmp_path) as service:
        result = run_module(service, *command, missing_module=missing_module)
    assert result.returncode == 2
    assert f"pip install '.[{extra}]'" in result.stderr
    assert "Traceback" not in result.stderr


def test_token_and_idempotency_keys_survive_sigkill_and_the_local_redis_stops(tmp_path):
    with LiveService(tmp_path, token="") as service:
        service.start_api()
        dashboard_url, child_commands = service.dashboard_url, list_descendants(service.api.pid)
        token = dashboard_url.split("#token=")[1]
        service.http.headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "key-1"}
        dataset_id = service.create_dataset({"seed": 1})
        assert any("redis-server" in command for command in child_commands.values())
        assert stat.S_IMODE((service.data_directory / "token").stat().st_mode) == 0o600
        service.api.kill()
        wait_until(lambda: not any(map(is_alive, child_commands)))
        service.start_api()
        assert service.dashboard_url == dashboard_url
        assert service.create_dataset({"seed": 1}) == dataset_id
        assert service.http.post("/datasets", json={"seed": 2}).status_code == 409
        assert len(service.http.get("/datasets").json()) == 1
