"""Authentication and security headers.

Every route except /health requires the token. Only a bearer token authorizes changes, and browsers never send one
automatically. The dashboard exchanges it for a read-only cookie, because images and downloads cannot set a header.
"""

import hmac
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nirvis.errors import translate_write_errors

_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def load_or_create_token(data_root: Path) -> str:
    """Return the token in `data_root / "token"`. A new file is created with a random token and mode 0600."""
    path = data_root / "token"
    with translate_write_errors(path), os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        if not (token := file.read().strip()):
            token = secrets.token_hex(24)
            file.write(token)
    return token


def derive_session_cookie(token: str) -> tuple[str, str]:
    """Return the read-only cookie's name and value. The name depends on `token`, because ports share cookies."""
    name, value = (hmac.new(token.encode(), purpose, "sha256").hexdigest() for purpose in (b"name", b"value"))
    return f"nirvis-{name[:8]}", value


class AuthMiddleware:
    """Authenticates before routing, so that no route can omit the check and no unauthenticated body is read."""

    def __init__(self, app: ASGIApp, token: str, reject_request: Callable[[Request], Response]) -> None:
        self._app, self._token, self._reject_request = app, token, reject_request
        self._cookie_name, self._cookie_value = derive_session_cookie(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        is_rejected = scope["type"] == "http" and not self._is_authorized(Request(scope))
        handler = self._reject_request(Request(scope)) if is_rejected else self._app
        await handler(scope, receive, send_with_headers)

    def _is_authorized(self, request: Request) -> bool:
        if request.scope["path"] == "/health":
            return True
        if "authorization" in request.headers:
            scheme, _, token = request.headers["authorization"].partition(" ")
            return scheme.lower() == "bearer" and _matches_secret(token.strip(), self._token)
        is_same_origin = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        has_valid_cookie = _matches_secret(request.cookies.get(self._cookie_name, ""), self._cookie_value)
        return request.method == "GET" and is_same_origin and has_valid_cookie


def _matches_secret(candidate: str, secret: str) -> bool:
    return hmac.compare_digest(candidate.encode(), secret.encode())
