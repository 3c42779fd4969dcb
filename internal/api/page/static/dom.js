// Every node is made here, and text only ever becomes a text node.

/** Makes an element from "tag.class.class", optional properties, and children. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Leaves the nodes alone if nothing changed, so that a selection or a scroll survives a refresh. */
export function show(parent, ...children) {
  const fresh = h("div", ...children);
  if (fresh.innerHTML === parent.innerHTML) return;
  const places = [...parent.querySelectorAll(".scroll")].map((each) => [each.scrollLeft, each.scrollTop]);
  parent.replaceChildren(...fresh.childNodes);
  parent.querySelectorAll(".scroll").forEach((each, at) => {
    each.scrollTo(...(places[at] ?? [0, 0]));
  });
}

export const card = (title, ...children) => h("section", h("h2", title), children);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const note = (...text) => h("p.muted", text);

const mostRows = 300;

/** A heading that starts with # is of numbers, and one that starts with ~ of text that may wrap. */
export function table(headings, rows, none = "None.") {
  if (!rows.length) return note(none);
  const kinds = headings.map((heading) => ({ "#": "number", "~": "prose" })[heading[0]] ?? "");
  const head = h(
    "tr",
    headings.map((heading, at) => h(`th.${kinds[at]}`, kinds[at] ? heading.slice(1) : heading)),
  );
  const body = rows.slice(0, mostRows).map((row) =>
    h(
      "tr",
      row.map((cell, at) => h(`td.${kinds[at]}`, cell)),
    ),
  );
  return [h("div.scroll", h("table", head, body)), rows.length > mostRows && note(`And ${rows.length - mostRows} more.`)];
}

export function address(view, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value]));
  return `#${view}?${new URLSearchParams(pairs)}`;
}

export const link = (text, view, parameters, chosen) => h(chosen ? "a.chosen" : "a", { href: address(view, parameters) }, text);
