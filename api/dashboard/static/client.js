// The API client.
import { getToken, signOut } from "./session.js";

const GET_TIMEOUT_MS = 20_000;
const PROXY_ERROR_STATUSES = [502, 503, 504];

// An error whose cause ends when the service responds again.
export class ConnectionError extends Error {
  message = "The service is unreachable.";
}

// Resolves to the XMLHttpRequest, which is used because fetch reports no upload progress.
async function exchangeRequest(method, path, { body, headers = {}, onProgress, signal } = {}) {
  const authorization = `Bearer ${await getToken()}`;
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = "json";
    request.timeout = method === "GET" ? GET_TIMEOUT_MS : 0;
    for (const [name, value] of Object.entries({ Authorization: authorization, ...headers })) {
      request.setRequestHeader(name, value);
    }
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    signal?.addEventListener("abort", () => request.abort());
    request.onabort = () => reject(signal?.reason ?? new ConnectionError());
    request.onerror = request.ontimeout = () => reject(new ConnectionError());
    request.onload = () => (request.status < 400 ? resolve(request) : reject(createResponseError(request)));
    request.send(body);
  });
}

function createResponseError(request) {
  const { status, response } = request;
  if (status === 401) signOut();
  if (!response?.detail && PROXY_ERROR_STATUSES.includes(status)) return new ConnectionError();
  const fallback = status === 413 ? "A proxy rejected the request as too large." : `The service responded with status ${status}.`;
  const retryAfterSeconds = Number(request.getResponseHeader("Retry-After"));
  return Object.assign(new Error(response?.detail ?? fallback), { status, field: response?.field, retryAfterSeconds });
}

// Resolves to the JSON response.
export const sendRequest = async (method, path, options) => (await exchangeRequest(method, path, options)).response;

// Resolves to one page of a list route.
export async function fetchPage(path, query) {
  const request = await exchangeRequest("GET", `${path}?${new URLSearchParams(query)}`);
  return { items: request.response, totalCount: Number(request.getResponseHeader("X-Total-Count")) };
}
