// The form's upload fields. A selection changes only when the user changes it: one that is unusable stays, as an error.
import { sendRequest } from "./client.js";
import { $, $$, setText } from "./dom.js";
import { formatUploadDetails } from "./format.js";
import { refreshPage } from "./polling.js";

const MAX_NAME_LENGTH = 200;
const FILE_PREFIX = "file:"; // starts the value of an option whose zip has no upload id
const uploadFields = $$("[data-kind=path]");
const transfers = new Map(); // by field: { value, controller, progress, error } of its last zip, until that succeeds
const knownNames = new Map(); // by id, including deleted uploads
let uploads = null; // until the first response

const findUpload = (field, id) => uploads?.find((upload) => upload.id === id && upload.kind === field.dataset.path);
const notifyForm = (field) => field.dispatchEvent(new Event("input", { bubbles: true }));

// Returns the text of an option, and why it cannot be used, if it cannot.
function describeOption(field, value) {
  const upload = findUpload(field, value);
  if (upload) return { text: `${upload.name} · ${formatUploadDetails(upload)}` };
  if (value.startsWith(FILE_PREFIX)) {
    const name = value.slice(FILE_PREFIX.length);
    const transfer = transfers.get(field)?.value === value ? transfers.get(field) : { error: "It was interrupted." };
    if (transfer.error) return { text: `Failed: ${name}`, problem: `${name} was not uploaded. ${transfer.error}` };
    return { text: `${transfer.progress}: ${name}`, problem: `Wait until ${name} is uploaded.`, isPending: true };
  }
  if (!uploads) return { text: value };
  const isId = /^[0-9a-f]{12}$/.test(value);
  const name = knownNames.get(value) ?? value;
  const cause = isId ? `The upload ${name} was deleted.` : `${name} is not an upload.`;
  return { text: `${isId ? "Deleted" : "Not uploaded"}: ${name}`, problem: `${cause} Upload a zip, or select another entry.` };
}

// Returns { problem, isPending } for the field's selection. Both are undefined if it can be rendered.
export function checkUploadField(field) {
  const { value } = $("select", field);
  if (value) return describeOption(field, value);
  const isRequired = field.closest("[data-source]");
  return isRequired ? { problem: `Select or upload a zip of ${field.dataset.path}.`, isPending: true } : {};
}

function renderField(field) {
  const select = $("select", field);
  const transfer = transfers.get(field);
  const values = new Set((uploads ?? []).filter(({ kind }) => kind === field.dataset.path).map(({ id }) => id));
  values.add(select.value).add(transfer && !transfer.error ? transfer.value : "").add("");
  for (const option of [...select.options]) if (!values.delete(option.value)) option.remove();
  for (const value of values) select.add(new Option("", value));
  for (const option of select.options) if (option.value) setText(option, describeOption(field, option.value).text);
  const upload = findUpload(field, select.value);
  setText($(".upload-details", field), upload && formatUploadDetails(upload));
  setText($(".notice", field), upload?.warnings.join(" "));
}

export function selectUpload(field, value) {
  const select = $("select", field);
  if (![...select.options].some((option) => option.value === value)) select.add(new Option("", value));
  select.value = value;
  renderField(field);
}

export function setUploads(newUploads) {
  const previousProblems = uploadFields.map((field) => checkUploadField(field).problem);
  uploads = newUploads;
  for (const { id, name } of uploads) knownNames.set(id, name);
  uploadFields.forEach((field, index) => {
    renderField(field);
    if (checkUploadField(field).problem !== previousProblems[index]) notifyForm(field);
  });
}

async function uploadZip(field, file) {
  transfers.get(field)?.controller.abort();
  const transfer = { value: FILE_PREFIX + file.name, controller: new AbortController(), progress: "Uploading" };
  transfers.set(field, transfer);
  selectUpload(field, transfer.value);
  notifyForm(field);
  const onProgress = (fraction) => {
    transfer.progress = fraction < 1 ? `Uploading ${Math.floor(100 * fraction)}%` : "Extracting";
    renderField(field);
  };
  try {
    const query = new URLSearchParams({ kind: field.dataset.path, name: file.name.slice(-MAX_NAME_LENGTH) });
    const upload = await sendRequest("POST", `uploads?${query}`, { body: file, onProgress, signal: transfer.controller.signal });
    await refreshPage();
    if (transfers.get(field) !== transfer) return;
    transfers.delete(field);
    if (!findUpload(field, upload.id)) uploads = [upload, ...(uploads ?? [])]; // the refresh failed
    if ($("select", field).value === transfer.value) selectUpload(field, upload.id);
  } catch (error) {
    transfer.error = error.status ? error.message : "The connection was lost. Upload it again.";
  }
  renderField(field);
  notifyForm(field);
}

for (const field of uploadFields) {
  $("select", field).oninput = () => renderField(field);
  $("[type=file]", field).onchange = ({ target }) => {
    if (target.files.length) uploadZip(field, target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  };
}
addEventListener("beforeunload", (event) => {
  if ([...transfers.values()].some(({ error }) => !error)) event.preventDefault();
});
