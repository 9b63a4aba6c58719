from tests.support.photo_fixtures import hopper, run_nirvis  # noqa: F401
