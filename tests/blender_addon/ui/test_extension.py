"""Installs the built zip into an empty profile of a Python environment that has only bpy and pytest.

The checks in installed/ run there in one process, and each is reported here as a test. They use the first bpy and NumPy
on `sys.path`, so PYTHONPATH can select another Blender release.
"""

import json
import os
import platform
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement

from nirvis.config.people import PopulationSettings
from nirvis.engines.process import RENDER_ENVIRONMENT
from nirvis.heads.head import Head, MaterialType
from nirvis.heads.mesh_import.gltf_writer import encode_glb
from nirvis.heads.procedural import generate_person
from tests.support.live_service import TOKEN, LiveService

PROJECT_DIRECTORY, CHECKS_DIRECTORY = Path(__file__).parents[3], Path(__file__).with_name("installed")
CHECK_NAMES = [
    name
    for path in sorted(CHECKS_DIRECTORY.glob("check_*.py"))
    for name in re.findall(r"def (test_\w+)", path.read_text())
]
# The wavelength has more digits than a float32 property stores.
SPEC = {"identities": 2, "pairs": 2, "seed": 7, "size": 64, "wavelength": 912.3456789, "flood": {"cone_deg": 55}}
SPEC["engine"] = "cycles"  # as in the sidebar
BLENDER_PLATFORMS = {("Linux", "x86_64"): "linux-x64", ("Darwin", "arm64"): "macos-arm64"}


def create_bare_environment(directory):
    """Create a virtual environment with links to bpy, pytest and their requirements, and return its interpreter."""
    venv.create(directory, symlinks=True)
    site_packages, distribution_names = Path(sysconfig.get_path("purelib", vars={"base": directory})), ["bpy", "pytest"]
    for name in distribution_names:
        distribution = metadata.distribution(name)
        for requirement in map(Requirement, distribution.requires or ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                distribution_names.append(requirement.name)
        for top_level_name in {path.parts[0] for path in distribution.files} - {"..", "__pycache__"}:
            if not (site_packages / top_level_name).exists():
                (site_packages / top_level_name).symlink_to(Path(distribution.locate_file(top_level_name)).resolve())
    return directory / "bin/python"


def write_check_inputs(directory):
    """Write a spec, the dataset that the CLI renders from it, and a head with its landmarks."""
    (directory / "spec.json").write_text(json.dumps(SPEC))
    options = ["--spec", directory / "spec.json", "--processes", "1", "--device", "cpu"]
    subprocess.run([sys.executable, "-m", "render_worker", "render", directory / "cli", *options], check=True)
    person = generate_person(3, "scan", PopulationSettings(), 32)
    parts = tuple(part for part in person.parts if part.material_type in (MaterialType.SKIN, MaterialType.EYE))
    (directory / "head.glb").write_bytes(encode_glb(Head(parts, person.landmarks)))
    (directory / "landmarks.toml").write_text(f"landmarks = {person.landmarks.tolist()}")


@pytest.fixture(scope="module")
def extension_zip(tmp_path_factory):
    if not (blender_platform := BLENDER_PLATFORMS.get((platform.system(), platform.machine()))):
        pytest.skip(f"The extension's tests do not support {platform.platform()}")
    directory = tmp_path_factory.mktemp("dist")
    script_path = PROJECT_DIRECTORY / "scripts/build_addon.py"
    subprocess.run([sys.executable, script_path, "--out", directory, "--platform", blender_platform], check=True)
    return next(directory.glob("*.zip"))


@pytest.fixture(scope="module")
def check_results(extension_zip, tmp_path_factory, request):
    """The JUnit element of each check that pytest selected, by name."""
    selected_names = [name for name in CHECK_NAMES if any(f"[{name}]" in item.name for item in request.session.items)]
    directory = tmp_path_factory.mktemp("extension")
    write_check_inputs(directory)
    profile_directory, report_path = directory / "profile", directory / "report.xml"
    profile_directory.mkdir()
    command = [create_bare_environment(directory / "python"), "-m", "pytest", CHECKS_DIRECTORY, "-c", os.devnull]
    command += ["--rootdir", CHECKS_DIRECTORY, "--confcutdir", CHECKS_DIRECTORY, "-p", "no:cacheprovider"]
    command += ["-o", "python_files=check_*.py", "--basetemp", directory / "tmp", "--junitxml", report_path]
    command += ["-k", " or ".join(selected_names)]
    with LiveService(directory) as service:
        service.start_api(workers=1)
        config = {"zip": str(extension_zip), "directory": str(directory), "url": service.url, "token": TOKEN}
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}
        environment |= dict.fromkeys(("BLENDER_USER_RESOURCES", "XDG_CACHE_HOME"), str(profile_directory))
        environment |= {**RENDER_ENVIRONMENT, "NIRVIS_CHECK_CONFIG": json.dumps(config)}
        result = subprocess.run(command, env=environment, cwd=directory, capture_output=True, text=True, timeout=800)
    assert report_path.exists(), result.stdout + result.stderr
    return {element.get("name"): element for element in ElementTree.parse(report_path).iter("testcase")}


@pytest.mark.cycles
@pytest.mark.parametrize("check_name", CHECK_NAMES)
def test_installed_extension(check_results, check_name):
    assert check_name in check_results, [error.text for element in check_results.values() for error in element]
    for failure in check_results[check_name]:
        pytest.fail(failure.text, pytrace=False)


@pytest.mark.cycles
def test_library_wheel_contains_only_the_nirvis_package(extension_zip):
    with zipfile.ZipFile(extension_zip) as archive:
        (wheel_name,) = (name for name in archive.namelist() if name.startswith("wheels/nirvis-"))
        member_names = zipfile.ZipFile(archive.open(wheel_name)).namelist()
    assert {name.split("/")[0] for name in member_names if ".dist-info/" not in name} == {"nirvis"}
    assert "nirvis/heads/procedural/template.npz" in member_names
    assert not [name for name in member_names if name.endswith("entry_points.txt")]


def test_importing_the_package_does_not_import_bpy():
    code = "import sys, blender_addon; sys.exit('bpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
