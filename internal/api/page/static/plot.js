// The plot view: some series against time, live or in some shots.

import { amend, go, here, parameter, parameters } from "./address.js";
import { shotsTopic } from "./api.js";
import { arrayViewer } from "./arrays.js";
import { chart } from "./chart.js";
import { daemonTime } from "./clock.js";
import { chip, controls, entry, h, note } from "./dom.js";
import { counted } from "./format.js";
import { standing, watch } from "./readings.js";
import { select, seriesControls, toggled, topicControls } from "./selection.js";
import { takeAway } from "./takeaway.js";
import { boundsOf, mostTraces, readTraces } from "./traces.js";
import { watchRecentShots } from "./verdicts.js";

const spans = { 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 86400: "1 day" };
const unzoomed = { x0: null, x1: null, origin: null, at: null };

/** Without shots, a range counts from its origin. With neither, the window is the last `span` seconds. */
function windowOf() {
  const range = parameter("x0") === null ? null : ["x0", "x1"].map((name) => Number(parameter(name)));
  if (range && !(range[0] < range[1])) throw new RangeError("the address has no valid range");
  return { shots: parameters("shot"), range, span: Number(parameter("span")) || 60, origin: parameter("origin") ?? "0" };
}

/** An array is shown for one shot at a time, so there a choice replaces the others. */
function windowControls({ shots, span, range }, recent, onlyOne) {
  const chooseShots = (ids) =>
    go({ shot: onlyOne ? ids.slice(-1) : ids, at: null, span: ids.length ? null : span, ...(!(ids.length && shots.length) && unzoomed) });
  const ids = [...new Set([...recent.map((shot) => shot.shot_id).reverse(), ...shots])];
  const live = ([seconds, text]) =>
    chip(text, !shots.length && !range && span === Number(seconds), () => go({ span: seconds, shot: null, ...unzoomed }));
  return [
    controls("Live", Object.entries(spans).map(live)),
    controls(
      "Shots",
      ids.map((id) => chip(id, shots.includes(id), () => chooseShots(toggled(shots, id)))),
      entry("Another shot", "", (id) => id && chooseShots([...new Set([...shots, id])])),
    ),
  ];
}

const zoomTo = (range, origin) => (range ? { x0: range[0], x1: range[1], origin } : unzoomed);

function caption({ traces, corrections, notices, range, origin }, { recorded }, partial) {
  const total = traces.reduce((sum, { points }) => sum + points.filter(({ held }) => !held).length, 0);
  const some = `${counted(total, "real sample")}, ${partial ? "of those that could be read" : "with every extreme"}.`;
  const none = partial ? "No samples could be read." : "No samples in this window.";
  return [
    note(
      total ? some : none,
      corrections.length > 0 && ` Corrected by ${corrections.join(", ")}.`,
      recorded && " These are the values as recorded, without any correction.",
      " ",
      h("a", { href: origin ? here(zoomTo(range, origin)) : location.hash }, "Link to this view"),
    ),
    notices.map((notice) => h("p.warn", notice)),
  ];
}

function tracePlot(selection, window) {
  const { topic, field, series, recorded, version } = selection;
  const isLive = !window.shots.length && !window.range;
  const key = ["traces", topic.name, field.name, series, recorded, window];
  const reading = watch(key, (requests) => readTraces(requests, selection, window), { every: isLive ? 1000 : 15_000, version });
  const drawn = reading.value;
  return [
    standing(reading),
    chart(reading, (range) => go(zoomTo(range, drawn?.origin))),
    drawn && caption(drawn, selection, reading.warnings.length > 0),
    series.length * Math.max(window.shots.length, 1) > mostTraces && h("p.warn", `Only the first ${mostTraces} traces are drawn.`),
    drawn && topic.tiered && takeAway("read", selection, { shot: window.shots, ...drawn.bounds, previous: topic.class === "state" }),
  ];
}

function body(selection, window) {
  if (!selection.series.length) return note("Choose a series.");
  if (!selection.field.shape) return tracePlot(selection, window);
  return arrayViewer(selection, window.shots[0], () => (window.shots.length ? {} : boundsOf(window, daemonTime())));
}

export function plot(site) {
  const selection = select(site);
  if (typeof selection === "string") return h("p.bad", selection);
  const { topic, machine, field } = selection;
  const seesShots = topic.tiered && !site.closed.includes(shotsTopic(machine));
  const recent = seesShots && watchRecentShots(machine);
  if (!["shot", "span", "x0"].some(parameter)) {
    const ended = recent?.value?.items.findLast((shot) => shot.end);
    if (!recent || recent.value || recent.error) amend(ended ? { shot: ended.shot_id } : { span: 60 });
    return recent && standing(recent);
  }
  const window = windowOf();
  return h(
    "section",
    topicControls(selection, { shot: window.shots }),
    windowControls(window, recent?.value?.items ?? [], Boolean(field.shape)),
    seriesControls(selection, window.shots, field.shape || window.shots.length > 1 ? 1 : 4),
    body(selection, window),
  );
}
