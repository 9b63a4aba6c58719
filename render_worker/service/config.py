"""The service's configuration, from `NIRVIS_*` environment variables."""

import hashlib
import logging
import os
import tempfile
from pathlib import Path
from urllib.parse import quote

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from nirvis.config.spec import EngineName
from nirvis.errors import InputError, translate_write_errors


class ServiceConfig(BaseSettings):
    """Each field is read from the variable `NIRVIS_<FIELD>`."""

    model_config = SettingsConfigDict(env_prefix="NIRVIS_", env_ignore_empty=True, allow_inf_nan=False)

    data: Path = Path("nirvis-data")
    redis_url: str | None = None
    token: str | None = Field(default=None, pattern=r"^[!-~]+$")  # printable ASCII, because it is sent in a header
    lease_s: float = Field(default=20, ge=3)  # heartbeat timeout of workers and leases
    hang_s: float = Field(default=180, gt=0)  # timeout for one pair, plus 10% per second of its estimated duration
    worker_engine: EngineName | None = None  # the only engine that a worker loads; by default, all
    idle_when_unhealthy: bool = False  # a withdrawn worker keeps running, so that it is not restarted
    upload_gb: float = Field(default=20, gt=0)
    unpacked_gb: float = Field(default=50, gt=0)

    @property
    def private_socket_path(self) -> Path:
        """The socket of the Redis that the API starts. The data directory may be remote, or its path too long."""
        digest = hashlib.sha256(os.fsencode(self.data.resolve())).hexdigest()[:12]
        return Path(tempfile.gettempdir(), f"nirvis-{os.getuid()}-{digest}", "redis")

    @property
    def broker_url(self) -> str:
        return self.redis_url or f"unix://{quote(str(self.private_socket_path))}"

    def create_socket_directory(self) -> None:
        """Create the parent directory of `private_socket_path`.

        Raises:
            InputError: It exists, and other users own or can access it. Its name is predictable.
        """
        directory = self.private_socket_path.parent
        with translate_write_errors(directory):
            directory.mkdir(mode=0o700, exist_ok=True)
        metadata = directory.lstat()
        if metadata.st_uid != os.getuid() or metadata.st_mode & 0o077:
            raise InputError(
                f"{directory} is accessible to other users. Remove it, or set TMPDIR to a private directory."
            )


def read_config() -> ServiceConfig:
    """Read the environment. Raises InputError for an invalid variable, without its value, which may be a secret."""
    try:
        return ServiceConfig()
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"NIRVIS_{str(first_error['loc'][0]).upper()} is invalid. {first_error['msg']}.") from None


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("nirvis").setLevel(logging.INFO)
