import dataclasses

import numpy as np
import pytest

from nirvis.heads.mesh_import.source import MeshSource
from nirvis.heads.mesh_import.transforms import transform_points
from tests.support.head_exports import ExportStyle, export_head, make_export_head


@pytest.fixture(scope="session")
def anna():
    """The skin and the eyeballs of one generated person."""
    return make_export_head("anna", ExportStyle())


@pytest.fixture
def write_head(anna, tmp_path):
    """A function that exports a head to `tmp_path / "anna"` with the given `ExportStyle` fields."""

    def write_head(head=anna, **style):
        export_head(head, tmp_path / "anna", ExportStyle(**style))
        return tmp_path / "anna"

    return write_head


@pytest.fixture(scope="session")
def load_head():
    """A function that loads the only head at a path, with the given `MeshSource` options."""

    def load_head(path, texel_mm=None, **options):
        source = MeshSource(path, **options)
        (name,) = source.list_names()
        return source.load_head(name, texel_mm)

    return load_head


@pytest.fixture(scope="session")
def measure_landmark_error_mm(anna):
    """A function that returns the maximum distance of an imported head's landmarks from those of `anna`."""

    def measure_landmark_error_mm(head, style=ExportStyle()):  # noqa: B008
        actual = transform_points(np.array(head.attributes["to_file"]), head.landmarks)
        return 1000 * style.unit_m * np.linalg.norm(actual - style.transform_to_file(anna.landmarks), axis=1).max()

    return measure_landmark_error_mm


@pytest.fixture(scope="session")
def make_skin_head(anna):
    """A function that returns `anna` without eyeballs, optionally with another mesh or other textures."""

    def make_skin_head(mesh=None, **textures):
        skin = anna.parts[0]
        skin = dataclasses.replace(
            skin, mesh=mesh or skin.mesh, textures=dataclasses.replace(skin.textures, **textures)
        )
        return dataclasses.replace(anna, parts=(skin,))

    return make_skin_head
