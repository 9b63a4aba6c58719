// The dashboard's entry point: the lists of datasets, workers and uploads.
import { runAction } from "./actions.js";
import { sendRequest } from "./client.js";
import { renderCards } from "./dataset_card.js";
import { $, renderList, setTexts } from "./dom.js";
import { initializeForm, setReadyProcessCount } from "./form.js";
import { setUploads } from "./form_uploads.js";
import { formatCount, formatUploadDetails } from "./format.js";
import { createMessageList } from "./paged_list.js";
import { refreshPage, startPolling } from "./polling.js";

const skippedListRefreshers = new WeakMap();
let highlightedCard;

function renderWorker(row, { id, state, device, engines, busy, processes, problem }) {
  const utilization = `${busy} of ${formatCount(processes, "process", "processes")} busy`;
  const subtitle = processes ? [device, Object.keys(engines).join(", "), utilization].join(" · ") : "";
  row.dataset.state = state;
  setTexts(row, { id, state, subtitle, problem });
}

function renderUpload(row, upload, isNew) {
  const { id, name, warnings } = upload;
  if (isNew) {
    setTexts(row, { name, subtitle: formatUploadDetails(upload), warnings: warnings.join(" ") });
    $("details", row).hidden = !warnings.length;
    skippedListRefreshers.set(row, createMessageList($("details", row), `uploads/${id}/skipped`, "file", "reason"));
    $("[data-action]", row).onclick = () =>
      runAction(row, $(".action-error", row), async () => {
        if (confirm(`Delete the upload ${name} (${formatUploadDetails(upload)})?`)) await sendRequest("DELETE", `uploads/${id}`);
        await refreshPage();
      });
  }
  skippedListRefreshers.get(row)(id);
}

function highlightLinkedDataset() {
  const datasetId = new URLSearchParams(location.hash.slice(1) || location.search).get("dataset");
  const card = [...$("#datasets").children].find(({ dataset }) => dataset.key === datasetId);
  if (card === highlightedCard) return;
  highlightedCard?.classList.remove("highlighted");
  highlightedCard = card;
  card?.classList.add("highlighted");
  card?.scrollIntoView({ block: "center" });
}

function renderPage([datasets, workers, uploads]) {
  $("#no-datasets").hidden = datasets.length > 0;
  renderCards($("#datasets"), datasets);
  renderList($("#workers"), "worker-item", workers, (worker) => worker.id, renderWorker);
  renderList($("#uploads"), "upload-item", uploads, (upload) => upload.id, renderUpload);
  highlightLinkedDataset();
  setUploads(uploads);
  setReadyProcessCount(workers.reduce((count, { processes }) => count + processes, 0));
}

initializeForm();
startPolling(() => Promise.all(["datasets", "workers", "uploads"].map((path) => sendRequest("GET", path))), renderPage);
