"""Parses `NIRVIS_REDIS_URL` once, for both redis-py and Celery.

The two libraries disagree on URLs: Celery ignores `?db=`, splits at `;`, and does not verify certificates by default.
Neither receives the user's text.
"""

import re
import ssl
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from nirvis.errors import InputError

_DEFAULT_PORT = 6379
_TLS_FILE_PARAMETERS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
# Hosted Redis services often spell out these defaults in their URLs.
_TLS_VERIFICATION_VALUES = {"ssl_cert_reqs": ("required", "cert_required"), "ssl_check_hostname": ("true",)}
_PARAMETERS = ("db", "username", "password", *_TLS_FILE_PARAMETERS, *_TLS_VERIFICATION_VALUES)


@dataclass(frozen=True)
class RedisAddress:
    """The server, credentials, database and TLS options of a Redis URL."""

    host: str | None
    port: int
    socket_path: str | None
    database: int
    username: str | None
    password: str | None = field(repr=False)
    tls_options: dict[str, Any]  # empty without TLS

    @classmethod
    def parse_url(cls, url: str) -> Self:
        """Parse a `redis://`, `rediss://` or `unix://` URL.

        Raises:
            InputError: `url` is malformed or ambiguous, disables certificate verification, or names an unusable TLS
                file. The message quotes no part of `url` that could be a password.
        """
        try:
            parts = urlsplit(url.strip())
            port = parts.port or _DEFAULT_PORT
        except ValueError:
            _reject_syntax()
        is_socket = parts.scheme == "unix"
        has_server = parts.path and not parts.hostname if is_socket else parts.hostname
        if parts.scheme not in ("redis", "rediss", "unix") or not has_server or "#" in url:
            _reject_syntax()
        query = parse_qsl(parts.query)
        parameters = dict(query)
        if len(parameters) < len(query) or not parameters.keys() <= set(_PARAMETERS):
            _reject_url(f"has an unknown or repeated query parameter. Use only {', '.join(_PARAMETERS)}.")
        return cls(
            host=parts.hostname,
            port=port,
            socket_path=unquote(parts.path) if is_socket else None,
            database=_parse_database("" if is_socket else parts.path.strip("/"), parameters.get("db", "")),
            username=unquote(parts.username or "") or parameters.get("username"),
            password=unquote(parts.password or "") or parameters.get("password"),
            tls_options=_parse_tls_options(parts.scheme, parameters),
        )

    def get_client_options(self) -> dict[str, Any]:
        """Return keyword arguments for `redis.Redis`."""
        server = {"unix_socket_path": self.socket_path} if self.socket_path else {"host": self.host, "port": self.port}
        credentials = {"username": self.username, "password": self.password}
        return server | credentials | {"db": self.database, "ssl": bool(self.tls_options)} | self.tls_options

    def get_celery_settings(self) -> dict[str, Any]:
        """Return the Celery settings that select the same server and database as `get_client_options`."""
        credentials = ":".join(quote(part or "", safe="") for part in (self.username, self.password))
        if self.socket_path:
            url = f"redis+socket://{credentials}@{quote(self.socket_path)}?virtual_host={self.database}"
        else:
            host = f"[{self.host}]" if ":" in str(self.host) else self.host
            url = f"{'rediss' if self.tls_options else 'redis'}://{credentials}@{host}:{self.port}/{self.database}"
        return {"broker_url": url, "broker_use_ssl": self.tls_options}


def _parse_database(path_value: str, query_value: str) -> int:
    values = [value for value in (path_value, query_value) if value]
    if not all(re.fullmatch("[0-9]{1,9}", value) for value in values):
        _reject_syntax()
    databases = {int(value) for value in values} or {0}
    if len(databases) > 1:
        _reject_url(f"selects database {path_value} in its path and {query_value} in ?db=. Remove one.")
    return databases.pop()


def _parse_tls_options(scheme: str, parameters: dict[str, str]) -> dict[str, Any]:
    if scheme != "rediss":
        if names := [name for name in parameters if name.startswith("ssl_")]:
            _reject_url(f"sets {names[0]}, but {scheme}:// does not use TLS. Use rediss://.")
        return {}
    for name, allowed_values in _TLS_VERIFICATION_VALUES.items():
        if name in parameters and parameters[name].lower() not in allowed_values:
            _reject_url(
                f"sets {name}={parameters[name]}, but certificates and host names are always verified. "
                "To trust a private CA, use ?ssl_ca_certs=/path/to/ca.pem."
            )
    paths = {name: parameters[name] for name in _TLS_FILE_PARAMETERS if name in parameters}
    _validate_tls_files(paths)
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True, **paths}


def _validate_tls_files(paths: dict[str, str]) -> None:
    """Load the files now, because both clients would report a bad one as a connection error and retry forever."""
    if "ssl_keyfile" in paths and "ssl_certfile" not in paths:
        _reject_url("sets ssl_keyfile without ssl_certfile. Set both.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if "ssl_ca_certs" in paths:
            context.load_verify_locations(paths["ssl_ca_certs"])
        if "ssl_certfile" in paths:
            context.load_cert_chain(paths["ssl_certfile"], paths.get("ssl_keyfile"), password="")
    except OSError as error:
        settings = ", ".join(f"{name}={path}" for name, path in paths.items())
        _reject_url(f"sets {settings}, and loading failed: {error.strerror}. Use readable, unencrypted PEM files.")


def _reject_syntax() -> NoReturn:
    _reject_url(
        "must have the form redis://:PASSWORD@HOST:PORT/DB, rediss://:PASSWORD@HOST:PORT/DB or unix:///PATH?db=DB. "
        "Percent-encode the characters / ? # [ ] in the password."
    )


def _reject_url(reason: str) -> NoReturn:
    raise InputError(f"NIRVIS_REDIS_URL {reason}") from None
