// A statistic of some series against the shot's number.

import { amend, go, link, parameter } from "./address.js";
import { chart } from "./chart.js";
import { chip, controls, entry, h, note } from "./dom.js";
import { counted } from "./format.js";
import { extremes } from "./paint.js";
import { standing, watch } from "./readings.js";
import { select, seriesControls, topicControls } from "./selection.js";
import { takeAway } from "./takeaway.js";
import { mostTraces } from "./traces.js";

const statistics = ["max", "min", "mean", "rms", "count"];
const shotsAtFirst = 100;

async function readTrend(requests, { topic, field, series, recorded }, shots, stat) {
  const request = { shot: shots, field: field.name, stat, as_recorded: recorded };
  const read = await Promise.all(
    series.slice(0, mostTraces).map((each) => requests.rows(["stats", topic.name], { ...each.request, ...request })),
  );
  const ids = [...new Set(read.flatMap(({ rows }) => rows.map((row) => row.shot_id)))];
  const numbered = ids.every((id) => /^\d{1,15}$/.test(id));
  const places = new Map(ids.map((id, at) => [id, numbered ? Number(id) : at]));
  const traces = read.flatMap(({ rows, corrections }, at) => {
    const name = `${stat} of ${series[at].name || field.name}${corrections.length ? ", corrected" : ""}`;
    const pointOf = (row) => ({ x: places.get(row.shot_id), place: row.shot_id, value: row[stat] });
    const byUnit = Map.groupBy(rows, (row) => (stat === "count" ? "" : (row.unit ?? "")));
    return [...byUnit].map(([unit, own]) => ({ name, unit, dotted: true, points: own.map(pointOf).sort((one, other) => one.x - other.x) }));
  });
  const [first, last] = ids.length ? extremes(places.values()) : [0, 0];
  const label = numbered ? "shot" : "shots, in their order";
  return { traces, range: [first - 0.5, last + 0.5], origin: null, label, xName: "shot", wholeX: true, ids };
}

function body(selection, shots, stat) {
  const { topic, field, series, recorded, version } = selection;
  const key = ["trend", topic.name, field.name, series, recorded, shots, stat];
  const reading = watch(key, (requests) => readTrend(requests, selection, shots, stat), { every: 30_000, version, deadline: 300_000 });
  const ids = reading.value?.ids;
  const latest = { topic: topic.name, field: field.name, series: series.map(({ id }) => id), shot: ids?.at(-1) };
  return [
    standing(reading),
    chart(reading),
    ids && note(`${counted(ids.length, "shot")} with samples. `, ids.length > 0 && link("Plot the latest", "plot", latest)),
    topic.class === "state" && h("p.warn", "This counts only the updates within each shot, and not a value that was held from before it."),
    ids && takeAway("stats", selection, { shot: [shots], field: field.name, stat }),
  ];
}

export function trend(site) {
  const selection = select(site, (topic, field) => topic.tiered && field.type !== "string");
  if (typeof selection === "string") return h("p.bad", selection);
  const { machine } = selection;
  const [shots, stat] = [parameter("shots"), parameter("stat") ?? statistics[0]];
  const recent = !shots && watch(["many", machine], (requests) => requests.page(["shots", machine], { last: shotsAtFirst }));
  const first = recent?.value?.items[0];
  if (first) amend({ shots: `${first.shot_id}..last` });
  return h(
    "section",
    topicControls(selection, { shots, stat }),
    controls(
      "Shots",
      entry("Shots, such as 100..last", shots, (text) => go({ shots: text || null })),
      statistics.map((name) => chip(name, name === stat, () => go({ stat: name }))),
    ),
    shots && seriesControls(selection, [], 1),
    recent && (recent.value ? note("No shot has been announced.") : standing(recent)),
    shots && (selection.series.length ? body(selection, shots, stat) : note("Choose a series.")),
  );
}
