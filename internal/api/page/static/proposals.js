// The queue of proposals, and the lineage of one of them or of a command. Nothing here decides anything.

import { go, link, linkHere, parameter } from "./address.js";
import { machineOf } from "./api.js";
import { badge, card, chip, controls, entry, h, note, openable } from "./dom.js";
import { count, moment } from "./format.js";
import { framed, watch } from "./readings.js";
import { listing, table } from "./tables.js";

const tones = { open: "warn", granted: "warn", refused: "bad", expired: "muted", carried_out: "good" };
const spoken = (name) => name.replace("_", " ");

function stateOf({ state, outcome }) {
  return state === "granted" && outcome && outcome !== "carried_out" ? badge("bad", outcome) : badge(tones[state], spoken(state));
}

function detailOf({ decision, iss, token_key: key, gate, outcome, reason }) {
  if (decision === "intent") return `granted by ${iss ?? "an unnamed approver"}, with the key ${key ?? "that is not on record"}`;
  if (decision === "issued") return `by the gate ${gate}`;
  return [outcome && spoken(outcome), reason].filter(Boolean).join(": ");
}

function describe(proposal) {
  const { author, time, expires, key, body, evidence } = proposal;
  const reads = evidence.map(({ topic, query }) => h("div", h("code", `${topic}?${query}`)));
  const facts = { State: stateOf(proposal), Author: author, Made: moment(time), Expires: moment(expires), Key: key };
  const all = { ...facts, Body: h("code", openable(body, 400)), Evidence: reads.length ? reads : "none" };
  return h(
    "dl",
    Object.entries(all).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

function lineage(machine, id) {
  const reading = watch(["lineage", machine, id], (requests) => requests.json(["lineage", machine, id]), { every: 5000 });
  const step = (each) => [moment(each.time), spoken(each.decision), each.principal, detailOf(each)];
  const command = (each) => [each.jti, each.key, h("code", openable(each.body))];
  return card(
    `Why: ${id}`,
    framed(reading, ({ proposal, decisions, commands }) => [
      proposal ? describe(proposal) : note("No proposal is on record for it."),
      listing("steps", {
        headings: ["Time, UTC", "Step", "By", "~Detail"],
        items: decisions,
        cells: step,
        text: ({ time }) => time,
        none: "Nothing is decided.",
      }),
      commands.length > 0 && table(["Command", "To", "~Body"], commands.map(command)),
    ]),
  );
}

function queue(topic, chosen) {
  const state = parameter("state");
  const reading = watch(["proposals", topic, state], (requests) => requests.json(["proposals", topic], { state, last: 1000 }));
  const cells = (each) => [linkHere(moment(each.time), { id: each.id }, each.id === chosen), each.key, stateOf(each)];
  const [text, order] = [({ key, author, body }) => `${key} ${author} ${body}`, (one, other) => other.time.localeCompare(one.time)];
  return [
    controls(
      "",
      Object.keys(tones).map((name) => chip(spoken(name), name === state, () => go({ state: name !== state && name }))),
    ),
    framed(reading, ({ proposals: items, earlier }) => [
      listing("proposals", { headings: ["Made, UTC", "Key", "State"], items, cells, text, order, size: 20 }),
      earlier > 0 && note(`${count(earlier)} earlier ones are not listed.`),
    ]),
  ];
}

export function proposals({ topics }) {
  const names = topics.filter((topic) => topic.class === "proposal").map(({ name }) => name);
  const topic = names.find((name) => name === parameter("topic")) ?? names[0];
  if (!topic) return note("The config has no proposal topic.");
  const id = parameter("id");
  const side = h(
    "section",
    h(
      "div.controls",
      names.map((name) => link(machineOf(name), "proposals", { topic: name }, name === topic)),
      entry("A command's jti", "", (jti) => go({ id: jti })),
    ),
    queue(topic, id),
  );
  return h(
    "div.split",
    side,
    h("div.stack", id ? lineage(machineOf(topic), id) : note("Choose a proposal, or enter a command's jti, to see its lineage.")),
  );
}
