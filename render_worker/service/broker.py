"""The messages in Redis: one Celery task per scheduled identity, the registration of a new worker, and previews."""

import json
import os
from collections.abc import Callable
from typing import Any

import redis
from celery import Celery
from kombu.exceptions import OperationalError
from redis.backoff import NoBackoff
from redis.retry import Retry

from .redis_url import RedisAddress

TASK_NAME, QUEUE_NAME = "nirvis.render", "nirvis"
BROKER_ERRORS = (redis.RedisError, OperationalError)
_REGISTRATION_REQUESTS_KEY, _REGISTRATION_RESPONSE_KEY = "nirvis-greetings", "nirvis-answer-{}"
_REQUEST_TTL_S, _MESSAGE_TTL_S, _POP_TIMEOUT_S = 5, 30, 2
_MAX_REQUESTS_PER_CALL = 1000
_PREVIEW_REQUEST_KEY, _PREVIEW_RESPONSE_KEY = "nirvis-preview-request-{}", "nirvis-preview-response-{}"
_OWNER_KEY, _OWNER_TTL_S = "nirvis-owner", 10
_HIGH_PRIORITY, _DEFAULT_PRIORITY = 0, 1
QUEUE_KEYS = [QUEUE_NAME, f"{QUEUE_NAME}:{_DEFAULT_PRIORITY}"]  # Celery's list of each priority, highest first
_SOCKET_TIMEOUTS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 5}


def create_celery_app(address: RedisAddress) -> Celery:
    """Return a Celery app for `address`, and remove all `CELERY_*` variables from this process's environment.

    Celery reads variables such as `CELERY_BROKER_URL` on every access, and they take precedence over its settings.
    """
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("nirvis", set_as_current=False, fixups=set())  # the default fixup loads DJANGO_SETTINGS_MODULE
    app.conf.update(
        **address.get_celery_settings(),
        broker_transport_options={
            **_SOCKET_TIMEOUTS,
            "health_check_interval": 10,
            "max_retries": 0,
            "priority_steps": [_HIGH_PRIORITY, _DEFAULT_PRIORITY],
            "sep": ":",
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        task_default_queue=QUEUE_NAME,
        task_ignore_result=True,
        task_publish_retry=False,
        # These three prevent a busy worker from prefetching a task that an idle worker could run.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
    )
    return app


class Broker:
    """A connection to Redis. Every method raises one of `BROKER_ERRORS` while Redis is unreachable.

    Raises:
        InputError: `url` is invalid.
    """

    def __init__(self, url: str) -> None:
        address = RedisAddress.parse_url(url)
        self._client: Any = redis.Redis(**address.get_client_options(), retry=Retry(NoBackoff(), 0), **_SOCKET_TIMEOUTS)
        self.celery_app = create_celery_app(address)

    def claim_database(self, service_id: str) -> None:
        """Reserve the database for 10 s. Two services in one database would consume each other's messages.

        Raises:
            redis.RedisError: Another `service_id` has reserved it.
        """
        _, owner_id = (
            self._client.pipeline().set(_OWNER_KEY, service_id, nx=True, ex=_OWNER_TTL_S).get(_OWNER_KEY).execute()
        )
        if owner_id.decode() != service_id:
            raise redis.RedisError("Another nirvis service uses the database in NIRVIS_REDIS_URL. Select another one.")
        self._client.expire(_OWNER_KEY, _OWNER_TTL_S)

    def send_task(self, dataset_id: str, identity: str, high_priority: bool = False) -> None:
        """Enqueue the task that renders `identity` of the dataset."""
        priority = _HIGH_PRIORITY if high_priority else _DEFAULT_PRIORITY
        task_id = f"{dataset_id}/{identity}"
        self.celery_app.send_task(TASK_NAME, (dataset_id, identity), task_id=task_id, priority=priority)

    def list_queued_tasks(self) -> list[tuple[str, str]]:
        """Return (dataset id, identity) for each task that no worker has received yet."""
        pipeline = self._client.pipeline()
        for key in QUEUE_KEYS:
            pipeline.lrange(key, 0, -1)
        messages = (message for queue in pipeline.execute() for message in queue)
        task_ids = (json.loads(message)["headers"]["id"].partition("/") for message in messages)
        return [(dataset_id, identity) for dataset_id, _, identity in task_ids]

    def register_worker(self, worker_id: str) -> dict[str, Any] | None:
        """Send a registration request, and return the API's response, or None after a timeout of 2 s."""
        key = _REGISTRATION_REQUESTS_KEY
        self._client.pipeline().sadd(key, worker_id).expire(key, _REQUEST_TTL_S).execute()
        return self._pop_message(_REGISTRATION_RESPONSE_KEY.format(worker_id))

    def handle_registrations(self, build_response: Callable[[str], dict[str, Any]]) -> None:
        """Respond to each pending registration request with `build_response(worker_id)`."""
        for worker_id in map(bytes.decode, self._client.spop(_REGISTRATION_REQUESTS_KEY, _MAX_REQUESTS_PER_CALL)):
            self._push_message(_REGISTRATION_RESPONSE_KEY.format(worker_id), build_response(worker_id))

    def send_preview_request(self, worker_id: str, request: dict[str, Any]) -> None:
        self._push_message(_PREVIEW_REQUEST_KEY.format(worker_id), request)

    def receive_preview_request(self, worker_id: str) -> dict[str, Any] | None:
        """Return the next request for `worker_id`, or None after a timeout of 2 s."""
        return self._pop_message(_PREVIEW_REQUEST_KEY.format(worker_id))

    def send_preview_response(self, request_id: str, response: dict[str, Any]) -> None:
        self._push_message(_PREVIEW_RESPONSE_KEY.format(request_id), response)

    def receive_preview_response(self, request_id: str) -> dict[str, Any] | None:
        """Return the response to the request `request_id`, or None after a timeout of 2 s."""
        return self._pop_message(_PREVIEW_RESPONSE_KEY.format(request_id))

    def _push_message(self, key: str, message: dict[str, Any]) -> None:
        self._client.pipeline().rpush(key, json.dumps(message)).expire(key, _MESSAGE_TTL_S).execute()

    def _pop_message(self, key: str) -> dict[str, Any] | None:
        item = self._client.blpop(key, _POP_TIMEOUT_S)
        return json.loads(item[1]) if item else None
