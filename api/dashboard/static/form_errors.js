// Validates the form, and shows each error at its field, in the form's words.
import { $, $$, setText } from "./dom.js";
import { checkUploadField } from "./form_uploads.js";
import { fields, form, getControls, isInUse, isRange } from "./form_values.js";

const findSetting = (path) => $(`[data-path="${CSS.escape(path)}"]`, form); // a field or a group

// Returns "Pose › Yaw".
function getFullLabel(element) {
  const group = element.parentElement.closest("[data-path]");
  return `${group ? `${getFullLabel(group)} › ` : ""}${element.dataset.label}`;
}

function isValidNumber(field, { valueAsNumber: value, min, max }) {
  return value >= Number(min) && value <= Number(max) && (field.dataset.kind !== "int" || Number.isInteger(value));
}

// Returns { element, controls, message, isPending }, or null if the field is valid.
function validateField(field) {
  const { kind, label, allowed } = field.dataset;
  const controls = getControls(field);
  if (kind === "path") {
    const { problem, isPending } = checkUploadField(field);
    return problem ? { element: field, controls, message: problem, isPending } : null;
  }
  if (controls[0].type !== "number") return null;
  const invalidControls = controls.filter((control) => !isValidNumber(field, control));
  if (invalidControls.length) {
    const bounds = invalidControls.map((control) => (control === controls[0] ? "minimum" : "maximum")).join(" and ");
    const subject = isRange(field) ? `${label}: the ${bounds}` : label;
    const message = `${subject} must be ${kind === "int" ? "an integer" : "a number"} from ${allowed}.`;
    return { element: field, controls: invalidControls, message };
  }
  if (!isRange(field) || controls[0].valueAsNumber <= controls[1].valueAsNumber) return null;
  return { element: field, controls, message: `${label}: the minimum must not exceed the maximum.` };
}

// An error with `isPending` is a step that the user has yet to take. It is shown only after a button is pressed.
export const validateForm = () => fields.filter(isInUse).map(validateField).filter(Boolean);

// Converts an error of the API to the result of `validateField`, or to null if it names no setting of the form.
export function locateServiceError({ field: path, message }) {
  const element = path && findSetting(path);
  if (!element) return null;
  const translatePath = (text) => (findSetting(text) ? `“${getFullLabel(findSetting(text))}”` : text);
  const reason = message.slice(path.length).replace(/\b[a-z]\w*[._]\w+(\.\w+)*/g, translatePath);
  return { element, controls: getControls(element), message: element.dataset.label + reason };
}

export function showFieldErrors(errors) {
  for (const control of $$("[aria-invalid]", form)) control.removeAttribute("aria-invalid");
  for (const slot of $$("[data-path] > .field-error", form)) {
    setText(slot, errors.find(({ element }) => element === slot.parentElement)?.message);
  }
  for (const control of errors.flatMap(({ controls }) => controls)) control.setAttribute("aria-invalid", "true");
  const summary = $("#invalid-fields");
  setText(summary, errors.length ? `Check ${errors.map(({ element }) => getFullLabel(element)).join(", ")}` : "");
  summary.onclick = () => revealFieldError(errors[0]);
}

export function revealFieldError({ element, controls }) {
  for (let group = element.closest("details"); group; group = group.parentElement.closest("details")) group.open = true;
  controls[0].focus({ preventScroll: true });
  $(":scope > .field-error", element).scrollIntoView({ block: "center" });
}
