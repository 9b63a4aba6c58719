// The preview of the form's spec.
import { sendRequest } from "./client.js";
import { $, keepFocus, renderList, setImage, setText, setTexts } from "./dom.js";

const MAX_AUTOMATIC_RETRY_COUNT = 15;
const panel = $("#preview");
let previewedBody = null;

// Waits for its turn while the workers render other users' previews.
async function requestPreview(body) {
  for (let retryCount = 0; ; retryCount++) {
    try {
      return await sendRequest("POST", "previews", { body });
    } catch (error) {
      if (error.retryAfterSeconds !== 1 || retryCount === MAX_AUTOMATIC_RETRY_COUNT) throw error;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

// Renders the spec whose JSON is `body`. After an error, which it rethrows, the panel is closed.
export async function showPreview(body) {
  panel.hidden = false;
  panel.ariaBusy = "true";
  setTexts(panel, { subtitle: "Rendering…", notice: "" });
  try {
    const { engine, identities, reductions, error } = await requestPreview(body);
    const pairs = identities.flatMap(({ identity, pairs }) => pairs.map((images, index) => ({ identity, index, images })));
    renderList($(".preview-pairs", panel), "preview-item", pairs, ({ identity, index }) => `${identity}/${index}`, renderPair);
    const messages = identities.flatMap(({ identity, warning, error }) => (error ?? warning ? `${identity}: ${error ?? warning}` : []));
    const reductionText = reductions.length ? `To be quick, it has ${reductions.join(" and ")}.` : "";
    setTexts(panel, {
      subtitle: `The first pairs of the dataset, VIS beside NIR, with the ${engine} engine. ${reductionText}`,
      notice: [error, ...messages].filter(Boolean).join("\n"),
    });
    previewedBody = body;
    panel.scrollIntoView({ block: "nearest" });
  } catch (error) {
    closePreview();
    throw error;
  } finally {
    panel.ariaBusy = null;
  }
}

function renderPair(element, { identity, index, images }) {
  setTexts(element, { caption: `${identity}, pair ${index}` });
  Object.entries(images).forEach(([spectrum, src], position) => {
    setImage(element.children[position], src, `Preview of ${identity} in ${spectrum.toUpperCase()}`);
  });
}

export function markPreviewIfOutdated(body) {
  const isOutdated = previewedBody !== null && body !== previewedBody;
  setText($(".badge", panel), isOutdated ? "The form has changed" : "");
}

export function closePreview() {
  keepFocus(() => (panel.hidden = true));
  previewedBody = null;
  $(".preview-pairs", panel).replaceChildren();
  markPreviewIfOutdated(null);
}

$("button", panel).onclick = closePreview;
