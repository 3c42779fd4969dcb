// The list of a machine's shots, and the report on one of them.

import { go, link, linkHere, parameter, parameters } from "./address.js";
import { shotsTopic } from "./api.js";
import { card, chip, controls, entry, h, note } from "./dom.js";
import { count, moment, nanoseconds, secondsBetween, seriesName, span } from "./format.js";
import { framed, watch } from "./readings.js";
import { seriesId } from "./selection.js";
import { listing, pageControls, placeOf, table } from "./tables.js";
import { badgeOf, faultList, verdictOf, watchReport } from "./verdicts.js";

const pageSize = 20;
const lengthOf = (from, to) => span(secondsBetween(nanoseconds(from), nanoseconds(to)));

function seriesTable({ shot_id: shot, series: items }, topics) {
  const cells = (series) => {
    const topic = topics.find(({ name }) => name === series.topic);
    return [
      link(series.topic, "plot", { topic: series.topic, shot }),
      link(seriesName(series), "plot", { topic: series.topic, shot, series: topic && seriesId(topic, series) }),
      series.feed,
      badgeOf(series.verdict),
      count(series.count),
      lengthOf(series.first, series.last),
      series.unit,
    ];
  };
  return listing("series", {
    headings: ["Topic", "Series", "Feed", "Result", "#Samples", "#Over", "Unit"],
    items,
    cells,
    text: (series) => `${series.topic} ${seriesName(series)}`,
    order: (one, other) => (one.verdict === "whole") - (other.verdict === "whole"),
  });
}

function catalogueOf({ attributes = {}, notes = [] }) {
  const pairs = Object.entries(attributes).map(([name, value]) => [h("dt", name), h("dd", String(value))]);
  return [
    pairs.length > 0 && h("dl", pairs),
    notes.map(({ time, by, text }) => h("p.whole", h("span.muted", `${moment(time)} ${by}: `), text)),
  ];
}

function report(site, machine, shot) {
  const reading = watchReport(site, machine, { shot_id: shot });
  const feedRow = (feed) => [feed.name || "(state)", badgeOf(feed.verdict), count(feed.series), count(feed.samples)];
  return [
    card(
      [`Shot ${shot} `, verdictOf(reading)],
      framed(reading, (delivery) => [
        note(`Start ${moment(delivery.start)} · trigger ${moment(delivery.trigger)} · end ${moment(delivery.end)} UTC`),
        catalogueOf(delivery),
        delivery.corrections && note(`Corrected by ${delivery.corrections.join(", ")}.`),
        faultList(delivery, 50),
        table(["Feed", "Result", "#Series", "#Samples"], delivery.feeds.map(feedRow)),
      ]),
    ),
    reading.value && h(`div.stack.${reading.old ? "old" : ""}`, card("Series", seriesTable(reading.value, site.topics))),
  ];
}

function shotTable(site, machine, { items }, chosen) {
  const rows = items
    .toReversed()
    .map((shot) => [
      linkHere(shot.shot_id, { shot: shot.shot_id, "page-series": null }, shot.shot_id === chosen),
      moment(shot.start ?? shot.trigger),
      verdictOf(watchReport(site, machine, shot, Boolean(shot.end))),
    ]);
  const none = parameters("where").length ? "No shot matches." : "No shot has been announced. See ingestd shot start.";
  return table(["Shot", "Start, UTC", "Result"], rows, none);
}

const pageOf = ({ items, total }) => ({ shown: items.length, total, next: total > items.length && items[0].shot_id });

export function shots(site) {
  const { machines, closed } = site;
  const machine = parameter("machine") ?? machines.find((name) => !closed.includes(shotsTopic(name))) ?? machines[0];
  if (!machine) return note("The config has no machine.");
  const where = parameters("where");
  const request = { last: pageSize, where, before: placeOf("shots") };
  const list = watch(["shots", machine, request], (requests) => requests.page(["shots", machine], request));
  const listed = list.value?.items ?? [];
  const lastEnded = site.status.last_shots.find((last) => last.machine === machine)?.shot_id;
  const chosen = parameter("shot") || (listed.find((shot) => shot.shot_id === lastEnded) ?? listed.at(-1))?.shot_id;
  const shown = chosen && report(site, machine, chosen); // before the list, so that it is read first
  const search = (conditions) => go({ where: conditions, "page-shots": null, shot: null });
  const side = h(
    "section",
    controls(
      "",
      machines.map((name) => link(name, "shots", { machine: name }, name === machine)),
    ),
    h(
      "div.controls",
      entry("Go to a shot", "", (shot) => go({ shot })),
      entry("Where, such as ip>1e6", "", (condition) => condition && search([...new Set([...where, condition])])),
      where.map((condition) => chip(`${condition} ×`, true, () => search(where.filter((other) => other !== condition)))),
    ),
    framed(list, (page) => shotTable(site, machine, page, chosen)),
    pageControls("shots", list.value && pageOf(list.value)),
  );
  return h("div.split", side, h("div.stack", shown));
}
