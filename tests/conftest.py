import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

HAS_BPY = "bpy" in sys.modules or find_spec("bpy") is not None


def pytest_addoption(parser):
    parser.addoption("--write-passed", type=Path, help="write the IDs of the tests that pass to this file")
    parser.addoption("--deselect-passed", type=Path, help="deselect the tests that --write-passed listed in this file")


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--write-passed"):
        path.write_text(json.dumps([report.nodeid for report in terminalreporter.getreports("passed")]))


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("--deselect-passed"):
        passed_ids = set(json.loads(path.read_text()))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed_ids])
        items[:] = [item for item in items if item.nodeid not in passed_ids]
    for item in items:
        if "cycles_engine" in item.fixturenames:
            item.add_marker(pytest.mark.cycles)
        if item.get_closest_marker("cycles") and not HAS_BPY:
            item.add_marker(pytest.mark.skip(reason="bpy is not installed"))


@pytest.fixture(scope="module")
def cycles_engine():
    """A Cycles engine on the CPU. Tests that use it get the `cycles` marker."""
    from nirvis.engines import create_engine

    engine = create_engine("cycles", "cpu", thread_count=1)
    yield engine
    engine.close()


@pytest.fixture(scope="session")
def samples():
    """The directory of real scans, photos, spectra and protocol lists, which are not part of the repository."""
    if "NIRVIS_SAMPLES" not in os.environ:
        pytest.skip("NIRVIS_SAMPLES is not set")
    return Path(os.environ["NIRVIS_SAMPLES"]).resolve()
