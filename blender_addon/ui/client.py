"""A client for the rendering service's HTTP API."""

import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode, urlsplit

from nirvis.config.spec import Spec
from nirvis.errors import InputError

_TIMEOUT_S = 15
_UPLOAD_TIMEOUT_S = 600  # the service extracts and validates an upload before it responds
_MAX_RESPONSE_BYTES = 1 << 22
_TRANSIENT_STATUSES = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
_IN_PREFERENCES = "in the extension's preferences"


class ServiceUnavailableError(InputError):
    """The service is temporarily unreachable. The request can be retried."""


class ServiceClient:
    """Sends authenticated requests to the service at `address`.

    Raises:
        InputError: `address` is not an HTTP URL or `token` is invalid; from a method, the service rejected the request.
        ServiceUnavailableError: From a method, the service is unreachable.
    """

    def __init__(self, address: str, token: str) -> None:
        address, self._token = address.strip().rstrip("/"), token.strip()
        self.address = address if "://" in address else f"http://{address}"
        url_parts = urlsplit(self.address)
        if url_parts.scheme not in ("http", "https") or not url_parts.hostname:
            raise InputError(f'Address "{address}" is not a URL like http://127.0.0.1:8000. Set it {_IN_PREFERENCES}.')
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise InputError(f"Token is empty or is not printable ASCII. Set the service's token {_IN_PREFERENCES}.")

    def get_dashboard_url(self, dataset_id: str | None) -> str:
        parameters = {"token": self._token} | ({"dataset": dataset_id} if dataset_id else {})
        return f"{self.address}/#{urlencode(parameters)}"

    def list_uploads(self) -> list[dict[str, Any]]:
        return self._send_request("GET", "/uploads")

    def upload_zip(self, kind: str, name: str, chunks: Iterable[bytes], size_bytes: int) -> str:
        """Upload a zip file, given as `chunks`, and return the upload's ID."""
        headers = {"Content-Type": "application/zip", "Content-Length": str(size_bytes)}
        route = f"/uploads?{urlencode({'kind': kind, 'name': name})}"
        return self._send_request("POST", route, chunks, headers, _UPLOAD_TIMEOUT_S)["id"]

    def delete_upload(self, upload_id: str) -> None:
        self._send_request("DELETE", f"/uploads/{upload_id}")

    def create_dataset(self, spec: Spec, name: str) -> dict[str, Any]:
        """Queue a dataset, and return its status."""
        body, headers = json.dumps(spec.to_dict()).encode(), {"Content-Type": "application/json"}
        return self._send_request("POST", f"/datasets?{urlencode({'name': name})}", body, headers)

    def get_status(self, dataset_id: str) -> dict[str, Any]:
        return self._send_request("GET", f"/datasets/{dataset_id}")

    def cancel_dataset(self, dataset_id: str) -> dict[str, Any]:
        """Cancel a dataset, and return its status."""
        return self._send_request("POST", f"/datasets/{dataset_id}/cancel")

    def _send_request(
        self,
        method: str,
        route: str,
        body: Any = None,
        headers: dict[str, str] | None = None,
        timeout_s: int = _TIMEOUT_S,
    ) -> Any:
        request = urllib.request.Request(self.address + route, body, headers or {}, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")  # a redirect may name another host
        try:
            with urllib.request.urlopen(request, timeout=timeout_s) as response:
                return json.loads(response.read(_MAX_RESPONSE_BYTES) or "null")
        except urllib.error.HTTPError as error:
            with error:
                raise self._translate_http_error(error) from None
        except (OSError, http.client.HTTPException) as error:
            message = f"Cannot reach {self.address} ({getattr(error, 'reason', error)})."
            raise ServiceUnavailableError(f"{message} Check that the service is running.") from None
        except ValueError:
            raise InputError(f"{self.address} did not return JSON. Check the address {_IN_PREFERENCES}.") from None

    def _translate_http_error(self, error: urllib.error.HTTPError) -> InputError:
        if error.code == HTTPStatus.UNAUTHORIZED:
            return InputError(f"{self.address} rejected the token. Set the service's token {_IN_PREFERENCES}.")
        try:
            detail = json.loads(error.read(_MAX_RESPONSE_BYTES))["detail"]
        except (ValueError, KeyError, TypeError):
            detail = f"{error.reason}."
        error_class = ServiceUnavailableError if error.code in _TRANSIENT_STATUSES else InputError
        return error_class(f"{self.address} returned status {error.code}: {detail}")
