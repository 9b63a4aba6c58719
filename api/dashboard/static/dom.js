// DOM updates. API data is only ever inserted as text, never as markup.
import { ConnectionError } from "./client.js";

const RETRY_DELAY_MS = 5000;
const failureTimes = new Map(); // of images
const connectionErrorTimes = new Map(); // of the elements that show a ConnectionError

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

// Leaves equal text untouched, which preserves a selection and keeps a live region silent.
export function setText(element, text) {
  if (element.textContent !== (text ?? "")) element.textContent = text;
}

// Sets the text of the descendant with data-text="name", for each name in `texts`.
export function setTexts(element, texts) {
  for (const [name, text] of Object.entries(texts)) setText($(`[data-text="${name}"]`, element), text);
}

// Reuses elements by key, which preserves focus, text selection and loaded images across refreshes.
export function renderList(list, templateId, items, getKey, updateElement) {
  const keys = new Set(items.map(getKey));
  for (const element of [...list.children]) if (!keys.has(element.dataset.key)) element.remove();
  const elementsByKey = new Map([...list.children].map((element) => [element.dataset.key, element]));
  items.forEach((item, index) => {
    const key = getKey(item);
    const element = elementsByKey.get(key) ?? $(`#${templateId}`).content.firstElementChild.cloneNode(true);
    element.dataset.key = key;
    if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    updateElement(element, item, !elementsByKey.has(key));
  });
}

// Runs `update`. If that hides or removes the focused element, the focus moves to its counterpart with the same
// data-focus-fallback (Resume for Cancel), or else to the first such element of its list item, a neighbour or its card.
export function keepFocus(update) {
  const focused = document.activeElement;
  const item = focused.closest("li");
  const scopes = [item, item?.nextElementSibling, item?.previousElementSibling, focused.closest(".card"), document];
  update();
  if (focused.checkVisibility()) return;
  const candidates = scopes.flatMap((scope) => (scope ? $$("[data-focus-fallback]", scope) : []));
  const visibleCandidates = candidates.filter((element) => element.checkVisibility());
  const counterpart = visibleCandidates.find(
    (element) => element.dataset.focusFallback === focused.dataset.focusFallback && element.closest("li") === item,
  );
  (counterpart ?? visibleCandidates[0])?.focus({ preventScroll: true });
}

// Shows the message of `error`, or clears the element if it is null.
export function showError(element, error) {
  setText(element, error?.message);
  if (error instanceof ConnectionError) connectionErrorTimes.set(element, Date.now());
  else connectionErrorTimes.delete(element);
}

// Call these two when the service has responded. After a failure that was too brief for polling to notice, they wait.
export function clearConnectionErrors(immediately) {
  for (const [element, time] of connectionErrorTimes) {
    if (immediately || Date.now() > time + RETRY_DELAY_MS) showError(element, null);
  }
}

export function reloadFailedImages(immediately) {
  for (const [image, time] of failureTimes) {
    if (!immediately && Date.now() < time + RETRY_DELAY_MS) continue;
    failureTimes.delete(image);
    if (image.isConnected) image.src = image.getAttribute("src");
  }
}

// The class "loading" hides the previous picture until the new one has loaded.
export function setImage(image, src, alt) {
  image.alt = alt;
  if (image.getAttribute("src") === src) return;
  image.onload = () => image.classList.remove("loading");
  image.onerror = () => failureTimes.set(image, Date.now());
  image.classList.add("loading");
  image.src = src;
}
