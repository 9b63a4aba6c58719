// The selected identity on a dataset's page: its pairs, and the selected pair's images, passes and parameters.
import { sendRequest } from "./client.js";
import { getPageUrl } from "./dataset_card.js";
import { $, $$, renderList, setImage, setText, setTexts, showError } from "./dom.js";
import { PagedList } from "./paged_list.js";
import { listParameterGroups } from "./parameters.js";

const THUMBNAIL_PX = 160;
const viewer = $("#viewer");
const panes = $$(".pane", viewer);
const pairCount = Number(viewer.dataset.pairs);
export const { datasetId } = viewer.dataset;
let selection = {};
let hasFailed = false;

export const getSelection = () => selection;
const getRoute = (name, { identity }) => `datasets/${datasetId}/${name}/${encodeURIComponent(identity)}`;

const pairList = new PagedList($(".paged-list", viewer), {
  pageSize: 40,
  loadPage: ({ offset, limit }) => ({
    items: Array.from({ length: Math.min(limit, pairCount - offset) }, (_, index) => offset + index),
    totalCount: pairCount,
  }),
  templateId: "pair-item",
  getKey: String,
  updateElement(item, index) {
    const button = Object.assign($("button", item), { ariaLabel: `Pair ${index}`, title: `Pair ${index}` });
    button.ariaCurrent = index === selection.index ? "true" : null;
    button.onclick = () => selectPair(selection.identity, index);
    ["vis", "nir"].forEach((spectrum, position) => {
      setImage(button.children[position], `${getRoute("visualizations", selection)}/${spectrum}/${index}.png?size=${THUMBNAIL_PX}`, "");
    });
  },
});

export async function selectPair(identity, requestedIndex) {
  const index = Math.max(0, Math.min(requestedIndex, pairCount - 1));
  const currentSelection = (selection = { identity, index });
  history.replaceState(null, "", getPageUrl(datasetId, { identity, pair: index }));
  viewer.hidden = hasFailed = false;
  setTexts(viewer, { identity, position: `Pair ${index} (${index + 1} of ${pairCount.toLocaleString("en")})` });
  $("#previous-pair").ariaDisabled = index === 0;
  $("#next-pair").ariaDisabled = index === pairCount - 1;
  renderImages();
  pairList.showItem(index).then(scrollToSelectedPair);
  $("#parameters").ariaBusy = "true";
  const details = await sendRequest("GET", `${getRoute("identities", selection)}?offset=${index}&limit=1`).catch((error) => error);
  if (selection !== currentSelection) return;
  hasFailed = details instanceof Error;
  showError($("#viewer-error"), hasFailed ? details : null);
  $("#viewer-content").hidden = Boolean(details.status); // an error of the service, such as an unknown identity
  if (!hasFailed) renderDetails(details);
}

export function retryFailedSelection() {
  if (hasFailed) selectPair(selection.identity, selection.index);
}

function renderImages() {
  const { identity, index } = selection;
  for (const pane of panes) {
    const { layer, label } = pane.dataset;
    setImage($("img", pane), `${getRoute("visualizations", selection)}/${layer}/${index}.png`, `${identity}, pair ${index}: ${label}`);
  }
  for (const link of $$("[data-spectrum]", viewer)) link.href = `${getRoute("images", selection)}/${link.dataset.spectrum}/${index}.png`;
  for (const link of $$("[data-annotation]", viewer)) link.href = `${getRoute("annotations", selection)}/${link.dataset.annotation}/${index}`;
}

function scrollToSelectedPair() {
  const list = $(".pair-strip", viewer);
  const button = $("[aria-current]", list);
  list.scrollTop = Math.min(Math.max(list.scrollTop, button.offsetTop + button.offsetHeight - list.clientHeight), button.offsetTop);
}

function renderDetails({ attributes, notes, warning, shots: [shot] }) {
  setText($("#identity-warning"), warning);
  const groups = [...listParameterGroups("Shot", { pose: shot.pose, ...shot }), ...listParameterGroups("Identity", { ...attributes, notes })];
  renderList($("#parameters"), "parameter-group", groups, ({ title }) => title, (section, { title, rows }) => {
    setTexts(section, { title });
    renderList($("dl", section), "parameter-row", rows, ({ label }) => label, setTexts);
  });
  $("#parameters").ariaBusy = null;
}

function applyZoom() {
  const zoom = Number($("[name=zoom]:checked").value); // 0 fits each image to its pane
  viewer.classList.toggle("zoomed", zoom > 0);
  for (const pane of panes) {
    const image = $("img", pane);
    image.style.width = zoom ? `${zoom * viewer.dataset.width}px` : "";
    pane.scrollTo((pane.scrollWidth - pane.clientWidth) / 2, (pane.scrollHeight - pane.clientHeight) / 2);
  }
}

// All panes show the same part of the image. Only the pane that the user operates leads, which avoids feedback.
let leadingPane;
for (const pane of panes) {
  pane.onpointerover = pane.onkeydown = () => (leadingPane = pane);
  pane.onscroll = () => {
    if (pane !== leadingPane) return;
    const [x, y] = [pane.scrollLeft + pane.clientWidth / 2, pane.scrollTop + pane.clientHeight / 2];
    for (const other of panes) if (other !== pane) other.scrollTo(x - other.clientWidth / 2, y - other.clientHeight / 2);
  };
}
$("#zoom").onchange = applyZoom;
$("#previous-pair").onclick = () => selectPair(selection.identity, selection.index - 1);
$("#next-pair").onclick = () => selectPair(selection.identity, selection.index + 1);
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const isForBrowser = event.altKey || event.metaKey || event.target.closest("input, .zoomed .pane");
  if (step && selection.identity && !isForBrowser) selectPair(selection.identity, selection.index + step);
});

const query = new URLSearchParams(location.search);
if (query.get("identity")) selectPair(query.get("identity"), Number.parseInt(query.get("pair"), 10) || 0);
