"""The worker's side of the registration handshake, which verifies its Redis URL, data directory and versions."""

import logging
import ssl
import time
from collections.abc import Callable
from pathlib import Path

from redis import AuthenticationError

from nirvis.errors import InputError

from .broker import BROKER_ERRORS, Broker
from .engines import NIRVIS_VERSIONS

logger = logging.getLogger("nirvis")
_RETRY_INTERVAL_S = 0.5


def register_with_api(broker: Broker, worker_id: str, data_root: Path, write_heartbeat: Callable[[], None]) -> None:
    """Block until the API responds to a registration request.

    The API looks for the file that `write_heartbeat` writes, so a copy of the data directory does not pass.

    Raises:
        InputError: Redis rejects the password or has an invalid certificate, `data_root` is not the API's data
            directory, or the API is another version of nirvis.
    """
    response, logged_reason = None, None
    while response is None:
        write_heartbeat()
        try:
            response = broker.register_worker(worker_id)
            reason = "the API has not responded. It must use the same Redis server and database."
        except BROKER_ERRORS as error:
            _reject_permanent_error(error)
            reason = f"Redis is unreachable: {error}"
            time.sleep(_RETRY_INTERVAL_S)
        if response is None and reason != logged_reason:
            logger.info("Waiting to register, because %s", reason)
            logged_reason = reason
    if not response["sees_you"]:
        raise InputError(
            f"NIRVIS_DATA={data_root} is not shared with the API: the API did not find workers/{worker_id}.json. "
            "Mount the API's data directory there."
        )
    if response["versions"] != NIRVIS_VERSIONS:
        raise InputError(
            f"The API has versions {response['versions']}, but this worker has {NIRVIS_VERSIONS}. "
            "Install the same versions."
        )


def _reject_permanent_error(error: Exception) -> None:
    if isinstance(error, AuthenticationError):
        raise InputError("Redis rejected the password in NIRVIS_REDIS_URL. Use the same URL as the API.") from None
    if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
        raise InputError(
            f"The certificate of the server in NIRVIS_REDIS_URL is not trusted: {cause.verify_message.rstrip('.')}. "
            "Use a host name from the certificate, and for a private CA add ?ssl_ca_certs=/path/to/ca.pem."
        ) from None
