import pytest

from tests.support.photo_fixtures import hopper, hopper_points, run_nirvis  # noqa: F401


@pytest.fixture
def create_files(tmp_path):
    """A function that creates empty files under one directory, and returns the directory."""

    def create_empty_files(*relative_paths):
        directory = tmp_path / "photos"
        for relative_path in relative_paths:
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (directory / relative_path).touch()
        return directory

    return create_empty_files
