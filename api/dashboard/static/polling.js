// Keeps a page current, and marks it as stale while the service does not respond.
import { sendRequest } from "./client.js";
import { $, clearConnectionErrors, keepFocus, reloadFailedImages, setText } from "./dom.js";

const POLL_INTERVAL_MS = 1000;
const STALE_AFTER_MS = 5000;
const REDIS_MESSAGE = "Redis is unavailable. New datasets are stored, and start when it is available.";
let page;
let lastRequestNumber = 0;
let lastSettledNumber = 0;
let lastUpdateTime = new Date();

function markStale(reason) {
  document.body.classList.add("stale");
  setText($("#service-error"), `${reason} This page was last updated at ${lastUpdateTime.toLocaleTimeString()}. Retrying.`);
  for (const element of document.querySelectorAll("[data-live-state]")) {
    element.dataset.state = "unknown";
    setText($(".badge", element), "unknown");
  }
}

export async function refreshPage() {
  const requestNumber = ++lastRequestNumber;
  const isCurrent = () => requestNumber > lastSettledNumber; // responses may arrive out of order
  const staleTimer = setTimeout(() => isCurrent() && markStale("The service is not responding."), STALE_AFTER_MS);
  try {
    const [health, data] = await Promise.all([sendRequest("GET", "health"), page.load()]);
    if (!isCurrent()) return;
    const wasStale = document.body.classList.contains("stale");
    document.body.classList.remove("stale");
    lastUpdateTime = new Date();
    setText($("#service-error"), health.redis === "up" ? "" : REDIS_MESSAGE);
    keepFocus(() => page.render(data));
    clearConnectionErrors(wasStale);
    reloadFailedImages(wasStale);
    if (wasStale) dispatchEvent(new Event("reconnect"));
  } catch (error) {
    if (isCurrent()) markStale(error.message);
  } finally {
    clearTimeout(staleTimer);
    lastSettledNumber = Math.max(lastSettledNumber, requestNumber);
  }
}

// Calls `render(await load())` every second while the page is visible.
export async function startPolling(load, render) {
  page = { load, render };
  document.addEventListener("visibilitychange", () => document.hidden || refreshPage());
  await refreshPage();
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    if (!document.hidden) await refreshPage();
  }
}
