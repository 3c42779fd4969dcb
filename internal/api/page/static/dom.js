// Every node is made here, and text only ever becomes a text node.

const propertiesOf = new WeakMap();

/** Makes an element from "tag.class.class", optional properties, and children. A `key` tells it from its siblings. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  propertiesOf.set(Object.assign(element, properties), properties);
  return element;
}

const identity = (node) => `${node.nodeName} ${node.classList?.[0]} ${node.key} ${Object.keys(propertiesOf.get(node) ?? {})}`;

function update(node, fresh) {
  if (!(node instanceof Element)) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  const [before, now] = [propertiesOf.get(node), propertiesOf.get(fresh)];
  if (node.className !== fresh.className) node.className = fresh.className;
  if (!node.localName.includes("-")) adopt(node, fresh); // a custom element makes its own children
  for (const [name, value] of Object.entries(now)) {
    const isTypedIn = name === "value" && node === document.activeElement && node.type === "search";
    if (before[name] !== value && !isTypedIn) node[name] = value;
  }
  propertiesOf.set(node, now);
  return node;
}

function adopt(parent, fresh) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = [...fresh.childNodes].map((node) => {
    const known = spare.get(identity(node))?.shift();
    return known ? update(known, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  wanted.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

/** Changes only what differs, so that the focus, a selection and a scroll survive a refresh. */
export const show = (parent, ...children) => adopt(parent, h("div", ...children));

export const card = (title, ...children) => h("section", h("h2", title), children);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const note = (...text) => h("p.muted", text);
export const button = (text, onclick) => h("button", { type: "button", key: text, onclick }, text);
export const chip = (text, pressed, onclick) => h("button", { type: "button", key: text, ariaPressed: String(pressed), onclick }, text);
export const controls = (label, ...children) => h("div.controls", { key: label }, label && h("span.muted", label), children);

export function choice(label, names, chosen, onchoose) {
  const options = names.map((name) => h("option", { key: name, value: name, selected: name === chosen }, name));
  return h("select", { key: label, ariaLabel: label, onchange: (event) => onchoose(event.target.value) }, options);
}

/** A field whose text counts once it is entered. */
export function entry(label, value, onenter) {
  const onsubmit = (event) => {
    event.preventDefault();
    const input = event.target.elements[0];
    onenter(input.value.trim());
    if (!value) input.value = "";
  };
  return h("form", { key: label, onsubmit }, h("input", { placeholder: label, ariaLabel: label, value: value ?? "" }));
}

/** Long text opens to its whole. */
export function openable(text, shown = 80) {
  if (text.length <= shown) return text;
  return h("details", h("summary", `${text.slice(0, shown)}…`), h("div.whole", text));
}
