// Reads the token from a link. The sign-in page inlines this file, so it must import nothing.

// localStorage is private to the origin, so pages on other ports cannot read the token.
export const TOKEN_KEY = "nirvis-token";

// Returns the token in `link`, which may be surrounded by other text, or null if it has none.
export function parseTokenLink(link) {
  const encodedToken = link.match(/[#?&]token=([^&#\s]*)/)?.[1];
  // Unlike in a form's data, a plus sign is not a space.
  return encodedToken ? new URLSearchParams(`token=${encodedToken.replaceAll("+", "%2B")}`).get("token") : null;
}

// Removes the token from the address bar and the current history entry, and returns it, or null if there is none.
export function takeTokenFromAddress() {
  const token = parseTokenLink(location.search + location.hash);
  if (token === null) return null;
  const url = new URL(location);
  url.searchParams.delete("token");
  url.hash = url.hash.slice(1).split("&").filter((part) => !part.startsWith("token=")).join("&");
  history.replaceState(history.state, "", url);
  return token;
}

// Exchanges `token` for the read-only cookie, and stores it. Resolves to "accepted", "rejected" or "unreachable".
export async function startSession(token) {
  if (!/^[!-~]+$/.test(token)) return "rejected"; // it cannot be sent in a header
  const options = { method: "POST", headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(10_000) };
  const response = await fetch("session", options).catch(() => null);
  if (!response?.ok) return response?.status === 401 ? "rejected" : "unreachable";
  localStorage.setItem(TOKEN_KEY, token);
  return "accepted";
}
