// The latest values of the state topics.

import { link } from "./address.js";
import { hasSamples } from "./api.js";
import { card, h, note, openable } from "./dom.js";
import { moment, naturally } from "./format.js";
import { framed, watch } from "./readings.js";
import { seriesId } from "./selection.js";
import { daemonsPages, pageControls, pageRequest, placeOf, searchBox, searchOf, table } from "./tables.js";

const [topicsShown, keysShown] = [6, 25];

function cell(value) {
  if (value === undefined || value === null) return "–";
  if (!Array.isArray(value)) return openable(String(value));
  return h("details", h("summary.muted", `${value.flat(Infinity).length} values`), h("div.whole", JSON.stringify(value)));
}

function stateCard(topic) {
  const { name, key, fields } = topic;
  const request = { ...pageRequest(name, keysShown), reverse: key === "shot_id" };
  const reading = watch(["state", name, request], (requests) => requests.page(["state", name], request));
  const heading = ({ name: field, unit, type, shape }) => `${shape || type === "string" ? "~" : "#"}${field}${unit ? ` (${unit})` : ""}`;
  const row = (each) => [
    link(each[key], "plot", {
      topic: name,
      series: seriesId(topic, { key: each[key] }),
      shot: key === "shot_id" && topic.tiered && each[key],
    }),
    ...fields.map((field) => cell(each[field.name])),
    moment(each.time),
  ];
  const none = searchOf(name) ? "No key matches." : "It has no key yet.";
  return h(
    "div",
    { key: name },
    card(
      link(name, "plot", { topic: name }),
      h("div.controls", daemonsPages(name, "Find a key", reading.value)),
      framed(reading, ({ items }) => table([` ${key}`, ...fields.map(heading), "#Updated, UTC"], items.map(row), none)),
    ),
  );
}

export function state(site) {
  const all = site.topics.filter((topic) => topic.class === "state" && hasSamples(topic));
  if (!all.length) return note("The config has no state topic.");
  const found = all
    .filter(({ name }) => name.includes(searchOf("topics").toLowerCase()))
    .sort((one, other) => naturally(one.name, other.name));
  const first = Number(placeOf("topics")) || 0;
  const shown = found.slice(first, first + topicsShown);
  const pages = pageControls("topics", {
    shown: shown.length,
    total: found.length,
    next: first + topicsShown < found.length && first + topicsShown,
  });
  return [all.length > topicsShown && h("div.controls", searchBox("topics", "Find a topic"), pages), shown.map(stateCard)];
}
