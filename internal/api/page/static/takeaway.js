// Takes away what is plotted, with every sample: as a file, or as the line of Python that reads it.

import { Requests } from "./api.js";
import { button, h } from "./dom.js";

const routes = { read: "samples", stats: "stats" };
const pythonNames = { from: "start", to: "end" };

// What became of the last download, by what it was of.
let outcome = {};

/** JSON's text, numbers, lists and objects are Python's too. */
function pythonLine(call, topic, given) {
  const isGiven = ([, value]) => ![undefined, "null", "false", "[]", "{}"].includes(JSON.stringify(value));
  const argument = ([name, value]) => `${pythonNames[name] ?? name}=${value === true ? "True" : JSON.stringify(value)}`;
  const url = new URL(".", location.href).href;
  return `ingestd.connect(${JSON.stringify(url)}).${call}(${[JSON.stringify(topic), ...Object.entries(given).filter(isGiven).map(argument)].join(", ")})`;
}

async function download(line, parts, request, name) {
  outcome = { line, text: "Downloading…" };
  try {
    const requests = new Requests({ deadline: 3_600_000, urgent: true });
    const href = URL.createObjectURL(await requests.file(parts, request));
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    outcome = { line, text: [...requests.warnings].join(" ") };
  } catch (error) {
    outcome = { line, text: `Nothing was downloaded. ${error.message}` };
  }
}

/** The clipboard needs HTTPS or localhost. Elsewhere the line is left selected, to be copied by hand. */
function copy(event, line) {
  getSelection().selectAllChildren(event.target.closest(".takeaway").querySelector("code"));
  navigator.clipboard?.writeText(line).catch(() => {});
}

export function takeAway(call, { topic, series, recorded }, request) {
  const distinct = (values) => [...new Set(values)];
  const key = distinct(series.map((each) => each.request.key).filter(Boolean));
  const labels = Object.fromEntries((topic.labels ?? []).map((name, at) => [name, distinct(series.map((each) => each.labels[at][1]))]));
  const line = pythonLine(call, topic.name, { key, labels, ...request, as_recorded: recorded });
  const whole = { key, label: distinct(series.flatMap((each) => each.request.label)), ...request, as_recorded: recorded };
  const combinations = Object.values(labels).reduce((product, values) => product * values.length, key.length || 1);
  const offer = (format, name) =>
    button(`Download ${name}`, () => download(line, [routes[call], topic.name], { ...whole, format }, `${topic.name}.${format}`));
  return h(
    "div.takeaway",
    h(
      "div.controls",
      offer("csv", "CSV"),
      offer("parquet", "Parquet"),
      button("Copy Python", (event) => copy(event, line)),
    ),
    combinations > series.length &&
      h("p.warn", "These give every combination of the chosen keys and labels, which may be more than is plotted."),
    outcome.line === line && h("p.warn", outcome.text),
    h("code", line),
  );
}
