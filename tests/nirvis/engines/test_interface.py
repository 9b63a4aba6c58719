import sys
from importlib.metadata import version

import pytest

from nirvis.config.spec import Spec
from nirvis.engines import create_engine, get_engine_version, resolve_engine
from nirvis.errors import InputError


def test_unknown_engine_error_lists_the_installed_engines():
    with pytest.raises(InputError, match=r"'eevee'.*cycles"):
        create_engine("eevee")


def test_cycles_without_bpy_names_the_extra_and_the_python_version(monkeypatch):
    monkeypatch.setitem(sys.modules, "bpy", None)
    with pytest.raises(InputError, match=r"pip install '\.\[cycles\]'.*Python 3\.13"):
        create_engine("cycles")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "batch"),
        ({"quality": "draft"}, "batch"),
        ({"quality": "reference"}, "cycles"),
        ({"engine": "cycles"}, "cycles"),
    ],
)
def test_auto_is_batch_except_for_the_reference_quality(settings, expected):
    assert resolve_engine(Spec(**settings), "cpu") == expected


def test_batch_engine_version_is_the_mitsuba_version():
    assert get_engine_version("batch") == version("mitsuba")
