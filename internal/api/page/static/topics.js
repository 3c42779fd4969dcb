// Every topic, by its class.

import { link } from "./address.js";
import { hasSamples } from "./api.js";
import { card } from "./dom.js";
import { listing } from "./tables.js";

const classes = {
  measurement: "Measurements",
  state: "State",
  event: "Events",
  proposal: "Proposals",
  command: "Commands",
  audit: "Audit",
};

function describeField({ name, type, shape, unit }) {
  return `${name}: ${type}${shape ? `[${shape.join("×").replace("-1", "n")}]` : ""}${unit ? ` in ${unit}` : ""}`;
}

const cells = (topic) => [
  hasSamples(topic) ? link(topic.name, "plot", { topic: topic.name }) : topic.name,
  [topic.key ?? "subject", ...(topic.labels ?? [])].join(", "),
  (topic.fields ?? []).map(describeField).join("; "),
  topic.policy,
];

export function topics(site) {
  const headings = ["Topic", "Key and labels", "~Fields", "~Policy"];
  return Object.entries(classes).map(([name, title]) => {
    const items = site.topics.filter((topic) => topic.class === name);
    return items.length > 0 && card(title, listing(title.toLowerCase(), { headings, items, cells, text: (topic) => topic.name }));
  });
}
