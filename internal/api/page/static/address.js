// All that a view shows is in the address, so the address is a link to it, and Back steps through earlier views.

import { queryOf } from "./api.js";
import { h } from "./dom.js";

export function current() {
  const [, view, query] = /^#?([^?]*)\??(.*)$/.exec(location.hash);
  return { view, parameters: new URLSearchParams(query) };
}

export const parameter = (name) => current().parameters.get(name);
export const parameters = (name) => current().parameters.getAll(name).filter(Boolean);
export const address = (view, given = {}) => `#${view}?${queryOf(given)}`;

/** The present address with some parameters changed. */
export function here(changes) {
  const { view, parameters: all } = current();
  return address(view, { ...Object.fromEntries([...all.keys()].map((name) => [name, all.getAll(name)])), ...changes });
}

export const go = (changes) => location.assign(here(changes));

/** Is go for a change that Back should pass over, such as a default or a letter that was typed. */
export const amend = (changes) => location.replace(here(changes));

const anchor = (text, href, chosen) => h(`a.link.${chosen ? "chosen" : ""}`, { href }, text);
export const link = (text, view, given, chosen) => anchor(text, address(view, given), chosen);
export const linkHere = (text, changes, chosen) => anchor(text, here(changes), chosen);
