// The topic, the field and the series that a plot or a trend is of, and the controls that choose them.

import { address, amend, current, go, parameter, parameters } from "./address.js";
import { hasSamples, machineOf } from "./api.js";
import { chip, choice, controls, h } from "./dom.js";
import { naturally, seriesName } from "./format.js";
import { standing, watch } from "./readings.js";
import { daemonsPages, pageRequest, searchBox, searchOf } from "./tables.js";

const [topicsOffered, seriesOffered, longestPage] = [100, 24, 200];

/** Where the key is the shot, a series is the same one in every shot. */
export function seriesId(topic, { key, labels }) {
  return JSON.stringify([topic.key === "shot_id" ? "" : key, ...(topic.labels ?? []).map((name) => labels?.[name] ?? "")]);
}

function seriesOf(topic, id) {
  const [key, ...values] = JSON.parse(id);
  const labels = (topic.labels ?? []).map((name, at) => [name, values[at] ?? ""]);
  const name = seriesName({ key, labels: Object.fromEntries(labels.filter(([, value]) => value)) });
  return { id, name, labels, request: { key: key || null, label: labels.map((pair) => pair.join("=")) } };
}

export const toggled = (items, item) => (items.includes(item) ? items.filter((other) => other !== item) : [...items, item]);

/** Returns a sentence if there is nothing to select. */
export function select({ topics, closed, status }, suits = () => true) {
  const fieldsOf = (topic) =>
    (topic.counts ? [{ ...topic.fields[0], name: "value" }] : topic.fields).filter((field) => suits(topic, field));
  const offered = topics.filter((topic) => hasSamples(topic) && !closed.includes(topic.name) && fieldsOf(topic).length);
  offered.sort((one, other) => naturally(one.name, other.name));
  const asked = parameter("topic");
  if (closed.includes(asked)) return `You may not read ${asked}.`;
  const topic = asked ? offered.find(({ name, aliases }) => name === asked || aliases?.includes(asked)) : offered[0];
  if (!topic) return asked ? `There is no topic ${asked} to show here.` : "There is no topic of samples that you may read.";
  const fields = fieldsOf(topic);
  return {
    offered,
    topic,
    fields,
    machine: machineOf(topic.name),
    field: fields.find(({ name }) => name === parameter("field")) ?? fields[0],
    series: parameters("series").map((id) => seriesOf(topic, id)),
    recorded: parameter("recorded") !== null,
    // It changes when this daemon takes more samples of the topic.
    version: status.topics.find(({ name }) => name === topic.name)?.accepted,
  };
}

/** `kept` has the parameters that another topic of the same machine takes over. */
export function topicControls({ offered, topic, machine, fields, field, recorded }, kept) {
  const found = offered.map(({ name }) => name).filter((name) => name.includes(searchOf("topic").toLowerCase()));
  const names = [...new Set([...found.slice(0, topicsOffered), topic.name])];
  const goTo = (name) => location.assign(address(current().view, { topic: name, ...(machineOf(name) === machine && kept) }));
  return controls(
    "Topic",
    offered.length > topicsOffered && searchBox("topic", `Find among ${offered.length}`),
    choice("Topic", names, topic.name, goTo),
    fields.length > 1 &&
      choice(
        "Field",
        fields.map(({ name }) => name),
        field.name,
        (name) => go({ field: name }),
      ),
    chip("Corrected", !recorded, () => go({ recorded: null })),
    chip("As recorded", recorded, () => go({ recorded: true })),
  );
}

/** A topic without history can list only its present keys. */
async function listSeries(requests, topic, request) {
  if (topic.tiered) return requests.page(["keys", topic.name], request);
  const page = await requests.page(["state", topic.name], { ...request, shot: null, as_recorded: null });
  return { ...page, items: page.items.map((state) => ({ key: state[topic.key] })) };
}

/** Offers the series of some shots, or all that the topic has ever had. It chooses the first few if the address names none. */
export function seriesControls({ topic, field, series, recorded, version }, shots, atFirst) {
  // Where the key is the shot, a page has each series once for every shot. A state holds in a shot even if it does not change there.
  const byShot = topic.key === "shot_id";
  const shot = topic.class === "state" && !byShot ? [] : shots;
  const request = { ...pageRequest("series", byShot ? longestPage : seriesOffered), shot, reverse: byShot, as_recorded: recorded };
  const reading = watch(["series", topic.name, request], (requests) => listSeries(requests, topic, request), { every: 30_000, version });
  const ids = [...new Set(reading.value?.items.map((each) => seriesId(topic, each)))].sort(naturally);
  if (parameter("series") === null && ids.length) amend({ topic: topic.name, series: ids.slice(0, atFirst) });
  const chosen = series.map(({ id }) => id);
  const choose = (id) => go({ series: field.shape ? id : ["", ...toggled(chosen, id)] });
  const offer = (id) => chip(seriesOf(topic, id).name || field.name, chosen.includes(id), () => choose(id));
  return [
    controls(
      "Series",
      byShot
        ? (reading.value?.next || searchOf("series")) && searchBox("series", "Find a series")
        : daemonsPages("series", "Find a series", reading.value),
      [...new Set([...ids, ...chosen])].map(offer),
    ),
    reading.error && !series.length && standing(reading),
    reading.value && !ids.length && h("p.muted", searchOf("series") ? "No series matches." : "There is no series here yet."),
  ];
}
