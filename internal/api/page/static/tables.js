// Tables, and the controls that search and page them. A list's place is in the address, under the list's name.

import { amend, go, parameter } from "./address.js";
import { button, h, note } from "./dom.js";
import { count, naturally } from "./format.js";

/** A heading that starts with # is of numbers, and one that starts with ~ of text that may wrap. */
export function table(headings, rows, none = "None.") {
  if (!rows.length) return note(none);
  const kinds = headings.map((heading) => ({ "#": "number", "~": "prose" })[heading[0]] ?? "");
  const head = headings.map((heading, at) => h(`th.${kinds[at]}`, kinds[at] ? heading.slice(1) : heading));
  const row = (cells) => {
    const made = cells.map((cell, at) => h(`td.${kinds[at]}`, cell));
    return h("tr", { key: made[0].textContent }, made);
  };
  return h("div.scroll", h("table", h("tr", head), rows.map(row)));
}

// While a list's next page loads, the controls of its last one stay, and so keep the focus.
const lastPages = new Map();

export const searchOf = (name) => parameter(`find-${name}`) ?? "";
export const placeOf = (name) => parameter(`page-${name}`);

export function searchBox(name, label) {
  const oninput = (event) => amend({ [`find-${name}`]: event.target.value || null, [`page-${name}`]: null });
  return h("input", { key: name, type: "search", placeholder: label, ariaLabel: label, value: searchOf(name), oninput });
}

/** Says how much of a list is shown. `next` and `previous` are the places of those pages, if they are known. */
export function pageControls(name, page) {
  if (page) lastPages.set(name, page);
  const { shown, total, next, previous } = lastPages.get(name) ?? {};
  if (!page && !placeOf(name)) return null;
  const turnTo = (place) => () => go({ [`page-${name}`]: place });
  if (!next && !placeOf(name)) return null;
  return h(
    "span.controls",
    h("span.muted", page ? `${count(shown)} of ${count(total)}` : "…"),
    placeOf(name) && button("First page", turnTo(null)),
    previous && button("Previous page", turnTo(previous)),
    next && button("Next page", turnTo(next)),
  );
}

/** A table of items that the page has whole. It is in the natural order of their text, unless `order` comes first. */
export function listing(name, { headings, items, text, cells, none, order = () => 0, size = 50 }) {
  const wanted = searchOf(name).toLowerCase();
  const found = items.filter((item) => text(item).toLowerCase().includes(wanted));
  found.sort((one, other) => order(one, other) || naturally(text(one), text(other)));
  const first = Math.max(Math.min(Number(placeOf(name)) || 0, found.length - 1), 0);
  const shown = found.slice(first, first + size);
  const places = { next: first + size < found.length && first + size, previous: first > size && first - size };
  return [
    (items.length > size || wanted) &&
      h("div.controls", searchBox(name, `Find ${name}`), pageControls(name, { shown: shown.length, total: found.length, ...places })),
    table(headings, shown.map(cells), wanted ? "Nothing matches." : none),
  ];
}

/** The parameters that ask the daemon for the present page of a list. */
export const pageRequest = (name, limit) => ({ limit, search: searchOf(name) || null, after: placeOf(name) });

/** The controls of a list that the daemon pages. */
export function daemonsPages(name, label, page) {
  const isLong = page?.next || placeOf(name) || searchOf(name);
  // The box stays while a page loads, or clearing it would take the focus away.
  return [
    (isLong || !page || document.activeElement?.key === name) && searchBox(name, label),
    pageControls(name, page && { ...page, shown: page.items.length }),
  ];
}
