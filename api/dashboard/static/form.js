// The form that previews and creates a dataset.
import { runAction } from "./actions.js";
import { sendRequest } from "./client.js";
import { getDatasetTitle, getPageUrl } from "./dataset_card.js";
import { $, $$, setText, showError } from "./dom.js";
import { locateServiceError, revealFieldError, showFieldErrors, validateForm } from "./form_errors.js";
import { applySelectedPreset, form, readSpec, renderDerivedState, restoreDraft, saveDraft, writeSpec } from "./form_values.js";
import { formatBytes, formatCount, formatDuration } from "./format.js";
import { refreshPage } from "./polling.js";
import { closePreview, markPreviewIfOutdated, showPreview } from "./preview.js";

const VALIDATION_DEBOUNCE_MS = 250;
const DUPLICATE_WINDOW_MS = 5000; // submitting the unchanged form again within this time returns the same dataset
const MAX_SPEC_BYTES = 1 << 20;
const errorElement = $("#form-error");
let submission = {}; // the last one: { content, key, expiryTime }
let validationTimer;
let revision = 0; // counts the changes of the form, so that a late response about an earlier state is dropped
let readyProcessCount;

const serializeSpec = () => JSON.stringify(readSpec());

function scheduleValidation() {
  clearTimeout(validationTimer);
  validationTimer = setTimeout(updateErrorsAndEstimate, VALIDATION_DEBOUNCE_MS);
}

async function updateErrorsAndEstimate() {
  const errors = validateForm();
  const startRevision = revision;
  let estimateText = "";
  try {
    if (!errors.length) estimateText = formatEstimate(await sendRequest("POST", "datasets?dry_run=true", { body: serializeSpec() }));
  } catch (error) {
    errors.push(locateServiceError(error));
  }
  if (revision !== startRevision) return;
  showFieldErrors(errors.filter((error) => error && !error.isPending));
  setText($("#estimate"), estimateText);
}

function formatEstimate({ pairs, bytes, seconds, core_seconds: coreSeconds, free_bytes: freeBytes }) {
  const duration = seconds ? `${formatDuration(seconds)} on the current workers` : `${formatDuration(coreSeconds)} on one core`;
  const diskWarning = bytes > freeBytes ? ` The disk has only ${formatBytes(freeBytes)} free.` : "";
  return `${formatCount(pairs, "pair")}: about ${formatBytes(bytes)}, and ${duration}.${diskWarning}`;
}

function handleChange() {
  revision++;
  for (const element of [errorElement, $("#spec-error")]) showError(element, null);
  for (const element of [$("#queued-dataset"), $("#spec-status")]) setText(element, "");
  renderDerivedState();
  markPreviewIfOutdated(serializeSpec());
  saveDraft();
  scheduleValidation();
}

// Calls `action(body)` with the spec's JSON if the form is valid. Otherwise it shows the first error.
function runFormAction(button, action) {
  const revealErrors = (errors) => {
    revision++;
    clearTimeout(validationTimer);
    showFieldErrors(errors);
    setText($("#estimate"), "");
    revealFieldError(errors[0]);
  };
  const errors = validateForm();
  if (errors.length) return revealErrors(errors);
  const body = serializeSpec();
  runAction(button, errorElement, async () => {
    try {
      await action(body);
    } catch (error) {
      const fieldError = locateServiceError(error);
      if (!fieldError) throw error;
      if (body === serializeSpec()) revealErrors([fieldError]);
    }
  });
}

async function createDataset(body) {
  const name = $("#name").value;
  const content = JSON.stringify([name, body]);
  // The key does not expire until a response arrives, so a retry after a lost response creates no second dataset.
  if (content !== submission.content || Date.now() > submission.expiryTime) {
    submission = { content, key: crypto.getRandomValues(new Uint32Array(4)).join("-"), expiryTime: Infinity };
  }
  const options = { body, headers: { "Idempotency-Key": submission.key } };
  const dataset = await sendRequest("POST", `datasets?${new URLSearchParams({ name })}`, options);
  submission.expiryTime = Date.now() + DUPLICATE_WINDOW_MS;
  Object.assign($("#queued-dataset"), { textContent: `Queued: ${getDatasetTitle(dataset)}`, href: getPageUrl(dataset.id) });
  closePreview();
  await refreshPage();
}

// Replaces every setting with the result of `loadSpec`, which resolves to a complete spec.
async function fillForm(sourceName, loadSpec) {
  try {
    writeSpec(await loadSpec());
    handleChange();
    const changedCount = $$(".changed", form).length;
    setText($("#spec-status"), `Loaded ${sourceName}, with ${formatCount(changedCount, "setting")} changed from the defaults.`);
  } catch (error) {
    setText($("#spec-status"), "");
    showError($("#spec-error"), Object.assign(error, { message: `Cannot load ${sourceName}. ${error.message}` }));
  }
}

function loadSpecFile(file) {
  const headers = { "Content-Type": /\.toml$/i.test(file.name) ? "application/toml" : "application/json" };
  // One byte over the limit suffices for the service to reject the file.
  return fillForm(file.name, () => sendRequest("POST", "specs", { body: file.slice(0, MAX_SPEC_BYTES + 1), headers }));
}

// Handles the link "#settings=ID" of a dataset's card.
async function copyLinkedSettings() {
  const datasetId = new URLSearchParams(location.hash.slice(1)).get("settings");
  if (!datasetId) return;
  history.replaceState(null, "", location.pathname); // so that a reload keeps later edits
  await fillForm(`the settings of dataset ${datasetId}`, () => sendRequest("GET", `datasets/${encodeURIComponent(datasetId)}/spec`));
  $("#name").focus({ preventScroll: true });
  form.scrollIntoView();
}

// The estimate depends on the workers, and so does the error of a preview that had none.
export function setReadyProcessCount(count) {
  if (count === readyProcessCount) return;
  if (count > readyProcessCount) showError(errorElement, null);
  if (!validateForm().length) scheduleValidation();
  readyProcessCount = count;
}

export function initializeForm() {
  form.oninput = ({ target }) => {
    if (target.id === "preset") applySelectedPreset();
    if (target.type !== "file") handleChange();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    runFormAction($("#render"), createDataset);
  };
  $("#start-preview").onclick = ({ target }) =>
    runFormAction(target, async (body) => {
      await showPreview(body);
      markPreviewIfOutdated(serializeSpec());
    });
  $("#reset-form").onclick = () => {
    writeSpec({});
    handleChange();
  };
  $("#spec-file").onchange = ({ target }) => {
    if (target.files.length) loadSpecFile(target.files[0]);
    target.value = "";
  };
  addEventListener("hashchange", copyLinkedSettings);
  addEventListener("reconnect", scheduleValidation);
  restoreDraft();
  handleChange();
  copyLinkedSettings();
}
