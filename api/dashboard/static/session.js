// The session of every signed-in page: token links and sign-out.
import { TOKEN_KEY, startSession, takeTokenFromAddress } from "./token.js";

const SIGN_OUT_RETRY_MS = 2000;
let isSigningOut = false;

// A wrong token leaves the current session as it is.
async function adoptAddressToken() {
  const token = takeTokenFromAddress();
  if (token !== null && token !== localStorage.getItem(TOKEN_KEY)) await startSession(token);
}

let adoption = adoptAddressToken();

export async function getToken() {
  await adoption;
  return localStorage.getItem(TOKEN_KEY);
}

export async function signOut() {
  if (isSigningOut) return;
  isSigningOut = true;
  localStorage.removeItem(TOKEN_KEY);
  sessionStorage.clear();
  document.body.classList.add("signed-out");
  // Only the service can delete the cookie.
  while (!(await fetch("session/end").then(({ status }) => status < 500, () => false))) {
    document.querySelector("#sign-out-notice").hidden = false;
    await new Promise((resolve) => setTimeout(resolve, SIGN_OUT_RETRY_MS));
  }
  location.reload();
}

addEventListener("hashchange", () => (adoption = adoptAddressToken()));
addEventListener("storage", ({ key, newValue }) => key === TOKEN_KEY && !newValue && signOut()); // in another tab
addEventListener("pageshow", ({ persisted }) => persisted && !localStorage.getItem(TOKEN_KEY) && location.reload());
document.querySelector("#sign-out").onclick = signOut;
