// The entry point of a dataset's page: its status, and the list of its identities.
import { fetchPage, sendRequest } from "./client.js";
import { getPageUrl, renderCards } from "./dataset_card.js";
import { $, $$, setImage, setText, setTexts } from "./dom.js";
import { formatCount } from "./format.js";
import { PagedList, createMessageList } from "./paged_list.js";
import { startPolling } from "./polling.js";
import { datasetId, getSelection, retryFailedSelection, selectPair } from "./viewer.js";

const SEARCH_DEBOUNCE_MS = 150;
const searchInput = $("#identity-search");
let searchTimer;
let listedCount = null; // of all identities, when the list was last loaded without a search

const identityList = new PagedList($("#identities .paged-list"), {
  pageSize: 50,
  loadPage: (query) => fetchPage(`datasets/${datasetId}/identities`, { ...query, search: searchInput.value.trim() }),
  templateId: "identity-item",
  getKey: String,
  updateElement: (row, identity, isNew) => isNew && initializeRow(row, identity),
  onLoad(totalCount) {
    const isSearch = Boolean(searchInput.value.trim());
    const nouns = isSearch ? ["match", "matches"] : ["completed identity", "completed identities"];
    listedCount = isSearch ? null : totalCount;
    setText($("#identity-count"), formatCount(totalCount, ...nouns));
    if (!getSelection().identity && totalCount) selectPair(identityList.items[0], 0);
    markSelectedRow();
  },
});

function initializeRow(row, identity) {
  const link = Object.assign($("a", row), { href: getPageUrl(datasetId, { identity }) });
  setTexts(row, { identity });
  setImage($("img", row), `datasets/${datasetId}/previews/${encodeURIComponent(identity)}/vis.png`, "");
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // opens another tab or window
    event.preventDefault();
    selectPair(identity, 0);
    markSelectedRow();
  };
}

function markSelectedRow() {
  for (const row of $$("#identities li")) $("a", row).ariaCurrent = row.dataset.key === getSelection().identity ? "true" : null;
}

const skippedListRefreshers = $$("[data-upload-id]").map((details) =>
  createMessageList(details, `uploads/${details.dataset.uploadId}/skipped`, "file", "reason"),
);

function loadStatus() {
  return sendRequest("GET", `datasets/${datasetId}`).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

function renderPage(status) {
  $("#missing-dataset").hidden = Boolean(status);
  $("#content").hidden = !status;
  if (!status) return;
  renderCards($("#datasets"), [status]);
  // The list of a large dataset lags behind its count, so it is reloaded until the two agree.
  const isLagging = listedCount !== null && listedCount !== status.done;
  identityList.refresh(isLagging ? Date.now() : `${status.done} ${status.state}`);
  for (const refreshList of skippedListRefreshers) refreshList(datasetId);
  retryFailedSelection();
}

searchInput.oninput = () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => identityList.showPage(0), SEARCH_DEBOUNCE_MS);
};
// Enter selects the first match.
searchInput.onkeydown = async ({ key }) => {
  if (key !== "Enter") return;
  clearTimeout(searchTimer);
  await identityList.showPage(0);
  $("#identities li a")?.click();
};
startPolling(loadStatus, renderPage);
