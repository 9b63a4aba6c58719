// A list that shows one page of any number of items. The markup is the macro `render_paged_list`.
import { fetchPage } from "./client.js";
import { $, renderList, setTexts, showError } from "./dom.js";

export class PagedList {
  #root;
  #options;
  #pageIndex = 0;
  #pageCount = 1;
  #loadedVersion;
  #requestNumber = 0;
  #isLoading = false;
  items = [];

  // `loadPage({ offset, limit })` resolves to { items, totalCount }. The other options are those of `renderList`.
  constructor(root, options) {
    this.#root = root;
    this.#options = { pageSize: 100, onLoad: () => {}, ...options };
    $("[data-step='-1']", root).onclick = () => this.showPage(this.#pageIndex - 1);
    $("[data-step='1']", root).onclick = () => this.showPage(this.#pageIndex + 1);
    $("input", root).onchange = ({ target }) => this.showPage(Math.trunc(target.valueAsNumber || 1) - 1);
  }

  showPage(pageIndex) {
    this.#pageIndex = Math.max(0, Math.min(pageIndex, this.#pageCount - 1));
    $("input", this.#root).value = this.#pageIndex + 1;
    $("ul", this.#root).scrollTo(0, 0);
    return this.refresh();
  }

  showItem(index) {
    this.#pageIndex = Math.floor(index / this.#options.pageSize);
    return this.refresh();
  }

  // Loads the page. Polling passes a `version` of the content: the call is then skipped if that version is loaded, or
  // if a request is pending, which it would supersede. After an error, the next call retries.
  async refresh(version) {
    if (version !== undefined && (version === this.#loadedVersion || this.#isLoading)) return;
    this.#isLoading = true;
    const { pageSize, loadPage, templateId, getKey, updateElement, onLoad } = this.#options;
    const requestNumber = ++this.#requestNumber;
    const offset = this.#pageIndex * pageSize;
    this.#loadedVersion = version;
    try {
      const { items, totalCount } = await loadPage({ offset, limit: pageSize });
      if (requestNumber !== this.#requestNumber) return;
      this.#pageCount = Math.max(1, Math.ceil(totalCount / pageSize));
      if (this.#pageIndex >= this.#pageCount) return this.showPage(this.#pageCount - 1);
      this.items = items;
      renderList($("ul", this.#root), templateId, items, getKey, updateElement);
      this.#renderPager();
      showError($(":scope > .error", this.#root), null);
      onLoad(totalCount);
    } catch (error) {
      if (requestNumber !== this.#requestNumber) return;
      this.#loadedVersion = undefined;
      showError($(":scope > .error", this.#root), error);
    } finally {
      if (requestNumber === this.#requestNumber) this.#isLoading = false;
    }
  }

  #renderPager() {
    const pager = $(".pager", this.#root);
    const input = $("input", pager);
    pager.hidden = this.#pageCount === 1;
    if (document.activeElement !== input) input.value = this.#pageIndex + 1;
    input.max = this.#pageCount;
    $("[data-step='-1']", pager).ariaDisabled = this.#pageIndex === 0;
    $("[data-step='1']", pager).ariaDisabled = this.#pageIndex === this.#pageCount - 1;
    setTexts(pager, { pages: `of ${this.#pageCount.toLocaleString("en")}` });
  }
}

// Fills a <details> from a list route whose items have a subject and a message, while it is open.
// Returns a function that takes a version of the content, and reloads the list if that has changed.
export function createMessageList(details, path, subjectKey, messageKey) {
  const list = new PagedList($(".paged-list", details), {
    loadPage: (query) => fetchPage(path, query),
    templateId: "message-item",
    getKey: (item) => item[subjectKey],
    updateElement: (row, item) => setTexts(row, { subject: item[subjectKey], message: item[messageKey] }),
  });
  details.ontoggle = () => details.open && list.refresh();
  return (version) => details.open && !details.hidden && list.refresh(version);
}
