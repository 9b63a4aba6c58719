// Runs the actions of buttons, so that a double click acts once.
import { $$, showError } from "./dom.js";

// Longer than a double click. It applies to the whole page, because an action can put another button under the pointer.
const COOLDOWN_MS = 700;
const busyScopes = new Set();
let isCoolingDown = false;

// aria-disabled, unlike disabled, keeps the focus.
function updateButtons() {
  for (const button of $$("[data-action]")) {
    const isBusy = [...busyScopes].some((scope) => scope.contains(button));
    button.classList.toggle("busy", isBusy);
    button.ariaDisabled = isBusy || isCoolingDown ? "true" : null;
  }
}

// Runs `action` unless another one in `scope` is pending or any has just started. Shows its error in `errorElement`.
export async function runAction(scope, errorElement, action) {
  if (busyScopes.has(scope) || isCoolingDown) return;
  busyScopes.add(scope);
  isCoolingDown = true;
  const cooldown = new Promise((resolve) => setTimeout(resolve, COOLDOWN_MS)).then(() => {
    isCoolingDown = false;
    updateButtons();
  });
  updateButtons();
  showError(errorElement, null);
  try {
    await action();
  } catch (error) {
    showError(errorElement, error);
    errorElement.scrollIntoView({ block: "nearest" });
  }
  await cooldown;
  busyScopes.delete(scope);
  updateButtons();
}

// A held Enter key would repeat the click.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
