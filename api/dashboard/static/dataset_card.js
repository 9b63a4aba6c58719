// A dataset's status and actions, on the dashboard and on the dataset's page.
import { runAction } from "./actions.js";
import { sendRequest } from "./client.js";
import { $, renderList, setImage, setTexts, showError } from "./dom.js";
import { formatCount, formatDuration, formatTime } from "./format.js";
import { createMessageList } from "./paged_list.js";
import { refreshPage } from "./polling.js";

const MAX_THUMBNAIL_COUNT = 8;
const listRefreshers = new WeakMap();

export const getDatasetTitle = ({ id, name }) => name || `Dataset ${id}`;
export const getPageUrl = (dataset, selection = {}) => `browse?${new URLSearchParams({ dataset, ...selection })}`;

export function renderCards(list, datasets) {
  renderList(list, "dataset-item", datasets, (dataset) => dataset.id, (card, dataset, isNew) => {
    if (isNew) initializeCard(card, dataset);
    renderCard(card, dataset);
  });
}

function initializeCard(card, dataset) {
  const { id } = dataset;
  $("h2 a", card).href = getPageUrl(id);
  $("a[download]", card).href = `datasets/${id}/archive`;
  $(".copy-settings", card).href = `./#settings=${id}`;
  $(".browse-link", card)?.setAttribute("href", getPageUrl(id));
  listRefreshers.set(card, {
    failures: createMessageList($(".failures", card), `datasets/${id}/errors`, "identity", "error"),
    warnings: createMessageList($(".warnings", card), `datasets/${id}/warnings`, "identity", "text"),
  });
  $(".actions", card).onclick = ({ target }) => {
    const { action } = target.dataset;
    if (!action) return;
    runAction(card, $(".action-error", card), async () => {
      if (action !== "delete") await sendRequest("POST", `datasets/${id}/${action}`);
      else if (confirm(`Delete ${getDatasetTitle(dataset)} and all its images?`)) await sendRequest("DELETE", `datasets/${id}`);
      await refreshPage();
    });
  };
}

function renderCard(card, dataset) {
  const { id, name, state, total, done, failed, remarked: warningCount } = dataset;
  const isActive = state === "queued" || state === "running";
  const details = [name && id, `${formatCount(dataset.pairs, "pair")} per identity`, `${dataset.engine} engine`];
  const rate = dataset.pairs_per_second;
  if (card.dataset.state !== state) showError($(".action-error", card), null); // it concerned the previous state
  card.dataset.state = state;
  card.toggleAttribute("data-live-state", isActive);
  setTexts(card, {
    title: getDatasetTitle(dataset),
    subtitle: [...details, formatTime(dataset.created)].filter(Boolean).join(" · "),
    state,
    count: `${done.toLocaleString("en")} of ${formatCount(total, "identity", "identities")}`,
    rate: rate ? `${Number(rate.toPrecision(3))} pairs/s · ${formatDuration(dataset.seconds_left)} remaining` : "",
    notice: dataset.waiting ?? dataset.warning,
    failures: `${failed.toLocaleString("en")} failed`,
    warnings: `${warningCount.toLocaleString("en")} with warnings`,
    resume: state === "cancelled" ? "Resume" : "Retry failed",
  });
  $(".progress-bar", card).ariaValueNow = Math.round((100 * (done + failed)) / total);
  $(".done-segment", card).style.width = `${(100 * done) / total}%`;
  $(".failed-segment", card).style.width = `${(100 * failed) / total}%`;
  $(".failures", card).hidden = !failed;
  $(".warnings", card).hidden = !warningCount;
  $("a[download]", card).hidden = !done;
  $("[data-action=cancel]", card).hidden = !isActive;
  $("[data-action=resume]", card).hidden = state !== "cancelled" && !failed;
  listRefreshers.get(card).failures(`${failed} ${state}`);
  listRefreshers.get(card).warnings(warningCount);
  if ($(".thumbnails", card)) renderThumbnails($(".thumbnails", card), dataset);
}

function renderThumbnails(list, { id, latest }) {
  renderList(list, "thumbnail-item", latest.slice(0, MAX_THUMBNAIL_COUNT), String, (element, identity, isNew) => {
    if (!isNew) return;
    const link = Object.assign($("a", element), { title: identity, href: getPageUrl(id, { identity }) });
    ["vis", "nir"].forEach((spectrum, index) => {
      const src = `datasets/${id}/previews/${encodeURIComponent(identity)}/${spectrum}.png`;
      setImage(link.children[index], src, `${identity} in ${spectrum.toUpperCase()}`);
    });
  });
}
