// The views that are only tables: topics, state and dead letters.

import { get, hasSamples } from "./api.js";
import { card, h, link, note, show, table } from "./dom.js";
import { count, moment } from "./format.js";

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

export function topics(root, _, topology) {
  for (const [name, title] of Object.entries(classes)) {
    const rows = topology.topics
      .filter((topic) => topic.class === name)
      .map((topic) => [
        hasSamples(topic) ? link(topic.name, "plot", { topic: topic.name }) : topic.name,
        [topic.key ?? "subject", ...(topic.labels ?? [])].join(", "),
        (topic.fields ?? []).map(describeField).join("; "),
        topic.policy,
      ]);
    if (rows.length) root.append(card(title, table(["Topic", "Key and labels", "~Fields", "~Policy"], rows)));
  }
  return () => {};
}

function stateCell(value) {
  if (Array.isArray(value)) return h("span.muted", `${value.flat(Infinity).length} values`);
  return value === undefined || value === null ? "–" : String(value).slice(0, 200);
}

async function stateCard(topic) {
  const title = link(topic.name, "plot", { topic: topic.name });
  try {
    const states = await get(["state", topic.name]);
    if (topic.key === "shot_id") states.sort((one, other) => other.time.localeCompare(one.time));
    const headings = topic.fields.map(({ name, unit }) => `#${name}${unit ? ` (${unit})` : ""}`);
    const rows = states.map((each) => [each[topic.key], ...topic.fields.map(({ name }) => stateCell(each[name])), moment(each.time)]);
    return card(title, table([` ${topic.key}`, ...headings, "#Updated, UTC"], rows, "It has no key yet."));
  } catch (error) {
    return card(title, h("p.warn", error.message));
  }
}

/** Repeats work that may be heavy so rarely that it takes a fiftieth of the time at most. */
function sparingly(work) {
  let due = 0;
  return async (status) => {
    const began = Date.now();
    if (began < due || (due && !status.kafka.up)) return;
    await work(status);
    due = began + 50 * (Date.now() - began);
  };
}

export function state(root, _, topology) {
  const shown = topology.topics.filter((topic) => topic.class === "state" && hasSamples(topic));
  return sparingly(async () => show(root, shown.length ? await Promise.all(shown.map(stateCard)) : note("The config has no state topic.")));
}

export function letters(root, parameters) {
  const [list, shown] = [h("div"), h("div.stack")];
  root.append(h("div.split", card("Since this daemon started", list), shown));
  const showQueue = sparingly(async ({ chosen }) => {
    const { queue, reasons, latest } = await get(["dlq", chosen]);
    const tallies = reasons.map((each) => [each.reason, count(each.count), count(each.replayed), each.detail]);
    const excerpts = latest.reverse().map((each) => [moment(each.time), each.feed, each.reason, h("code", each.input)]);
    show(
      shown,
      card(
        queue,
        table(["Reason", "#Count", "#Replayed", "~Latest detail"], tallies, "It is empty."),
        reasons.length > 0 && note("Once the cause is mended: ", h("code", `ingestd dlq replay ${chosen}`)),
      ),
      latest.length > 0 && card("Latest", table(["Time, UTC", "Feed", "Reason", "~Input"], excerpts)),
    );
  });
  return (status) => {
    const queues = [...status.topics, { name: "unrouted", dead_letters: status.unrouted_dead_letters }].sort(
      (one, other) => other.dead_letters - one.dead_letters,
    );
    const chosen = parameters.get("topic") ?? queues[0].name;
    parameters.set("topic", chosen);
    show(
      list,
      table(
        ["Topic", "#Letters"],
        queues.map(({ name, dead_letters }) => [link(name, "letters", { topic: name }, name === chosen), count(dead_letters)]),
      ),
    );
    return showQueue({ ...status, chosen });
  };
}
