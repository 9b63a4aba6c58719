// Reads and writes the form's settings. The controls are the only state, so the form renders what it shows.
import { $, $$, setText } from "./dom.js";
import { selectUpload } from "./form_uploads.js";

const DRAFT_KEY = "nirvis-form";
export const form = $("#new-dataset");
export const fields = $$("[data-kind]", form); // one element per setting, with its declaration as data attributes
const presetSelect = $("#preset");

export const getControls = (field) => $$("[name]", field);
export const isRange = (field) => field.dataset.kind.endsWith("range");
const getDefault = (field) => JSON.parse(field.dataset.default);

// False for the settings of the sources that are not selected.
export function isInUse(field) {
  const source = field.closest("[data-source]")?.dataset.source;
  return !source || source === form.source.value;
}

function readValue(field) {
  const values = getControls(field).map((control) => {
    if (control.type === "checkbox") return control.checked;
    return control.type === "number" ? control.valueAsNumber : control.value || null;
  });
  return isRange(field) ? values : values[0];
}

const normalizeValue = (field, value) => (isRange(field) && !Array.isArray(value) ? [value, value] : value);
const hasValue = (field, value) => JSON.stringify(readValue(field)) === JSON.stringify(normalizeValue(field, value));

function writeValue(field, value) {
  if (field.dataset.kind === "path") return selectUpload(field, value ?? "");
  const values = [normalizeValue(field, value)].flat();
  getControls(field).forEach((control, index) => (control[control.type === "checkbox" ? "checked" : "value"] = values[index]));
}

export function readSpec() {
  const spec = {};
  for (const field of fields.filter(isInUse)) {
    const groupNames = field.dataset.path.split(".");
    const name = groupNames.pop();
    groupNames.reduce((group, groupName) => (group[groupName] ??= {}), spec)[name] = readValue(field);
  }
  return spec;
}

// Sets every control from `spec`. A setting that it lacks gets its default.
export function writeSpec(spec) {
  for (const field of fields) {
    writeValue(field, field.dataset.path.split(".").reduce((group, name) => group?.[name], spec) ?? getDefault(field));
  }
  form.source.value = ["heads", "photos"].find((source) => spec[source]) ?? "identities";
}

// Returns [field, value] for each setting of a preset's <option>.
function listPresetValues(option) {
  const values = JSON.parse(option.dataset.values);
  return fields.filter(({ dataset }) => dataset.path in values).map((field) => [field, values[field.dataset.path]]);
}

export function applySelectedPreset() {
  for (const [field, value] of listPresetValues(presetSelect.selectedOptions[0])) writeValue(field, value);
}

// Marks the settings that differ from their defaults, even in closed groups, and selects the preset that they match.
export function renderDerivedState() {
  for (const field of fields) field.classList.toggle("changed", field.dataset.kind !== "path" && !hasValue(field, getDefault(field)));
  for (const group of $$("details", form)) {
    const changedCount = $$(".changed", group).length;
    setText($("summary .badge", group), changedCount ? `${changedCount} changed` : "");
  }
  const options = [...presetSelect.options];
  const matches = (option) => listPresetValues(option).every(([field, value]) => hasValue(field, value));
  const option = options.find((option) => option.dataset.values && matches(option)) ?? options.at(-1);
  option.selected = true;
  setText($("#preset-description"), option.dataset.description);
}

// The draft survives navigation within the tab. The browser's own restoration is off, because it omits the uploads.
export function saveDraft() {
  const values = Object.fromEntries(fields.map((field) => [field.dataset.path, readValue(field)]));
  sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ name: $("#name").value, source: form.source.value, values }));
}

export function restoreDraft() {
  const draft = JSON.parse(sessionStorage.getItem(DRAFT_KEY));
  if (!draft) return;
  for (const field of fields) if (field.dataset.path in draft.values) writeValue(field, draft.values[field.dataset.path]);
  $("#name").value = draft.name;
  form.source.value = draft.source;
}
