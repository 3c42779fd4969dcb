// Reads what a plot shows. A trace is one series in one shot and one unit. Its points have an x, which is the seconds
// from the shot's zero or else from an origin, and the sample's own value and time.

import { alignShots, noticesOf } from "./alignment.js";
import { daemonTime } from "./clock.js";
import { nanoseconds, secondsBetween, timeText } from "./format.js";
import { markHoles } from "./holes.js";

export const mostTraces = 24;

// The daemon keeps each field's extremes in so many stretches of time, which is at least one for each pixel.
const stretches = 1400;
// These fields only say what another's value is worth.
const marks = ["quality", "severity"];

const after = (origin, seconds) => origin + BigInt(Math.round(seconds * 1e9));

/** A window does not include its end, and a range does. */
export function boundsOf({ range, span, origin }, now) {
  const [from, to] = range ? range.map((x) => after(BigInt(origin), x)) : [after(now, -span), now];
  return { from: timeText(from), to: timeText(to + 1n) };
}

function boundsInShot(range, shot) {
  if (!range) return {};
  return shot?.unannounced ? boundsOf({ range, origin: shot.zero }) : { t0: range[0], t1: range[1] + 1e-9 };
}

/** Kafka has only the recent updates of a state without history, so one that has not changed for long is asked for by its key. */
async function readRecentState(requests, topic, request) {
  const read = await requests.rows(["samples", topic.name], { ...request, previous: null, live: true });
  const state = !read.rows.length && request.key && (await requests.json(["state", topic.name, request.key], { allow_partial: true }));
  if (state && state.time < request.from) return { ...read, rows: [state] };
  return { ...read, notice: `${topic.name} keeps no history, so what a key was before its first update here is not known.` };
}

function pointsOf(rows, { field, fields }, zero) {
  const hasOthers = (row) => fields.some(({ name }) => name !== field.name && !marks.includes(name) && (row[name] ?? null) !== null);
  // Where each field comes in rows of its own, as from several PVs, another field's row is no missing value.
  const comesAlone = !rows.some((row) => row[field.name] !== null && hasOthers(row));
  const isOthers = (row) => comesAlone && hasOthers(row);
  const pointOf = (row) => ({
    x: secondsBetween(zero, nanoseconds(row.time)),
    value: row[field.name] ?? null,
    time: row.time,
    unit: row.unit,
  });
  return rows
    .filter((row) => !isOthers(row))
    .map(pointOf)
    .sort((one, other) => one.x - other.x);
}

async function readSeries(requests, selection, { series, shot, bounds, zero }) {
  const { topic, field, fields, recorded } = selection;
  const isState = topic.class === "state";
  const numbers = fields.filter(({ shape, type }) => !shape && type !== "string").length;
  const points = 2 * stretches * Math.max(numbers, 1) + 3;
  const request = { ...series.request, ...bounds, shot: shot?.id, points, previous: isState, as_recorded: recorded };
  const reading = topic.tiered ? requests.rows(["samples", topic.name], request) : readRecentState(requests, topic, request);
  const { rows, corrections, notice } = await reading.catch((error) => {
    if (error.status !== 404) throw error;
    return { rows: [], corrections: [], notice: error.message };
  });
  const where = shot && `shot ${shot.id}${shot.instead ? ` from ${shot.instead}` : ""}`;
  const name = [series.name || field.name, where, corrections.length > 0 && "corrected"].filter(Boolean).join(", ");
  const heldUntil = isState ? (shot?.end ?? secondsBetween(zero, daemonTime())) : null;
  const byUnit = Map.groupBy(pointsOf(rows, selection, zero), ({ unit }) => unit ?? field.unit ?? "");
  if (!byUnit.size) byUnit.set(field.unit ?? "", []);
  const traces = [...byUnit].map(([unit, own]) => ({ name, unit, points: own, heldUntil }));
  const thinnedText = field.type === "string" && rows.length >= stretches && `${name} has too many samples to show each text. Zoom in.`;
  const infinite =
    field.type !== "string" && rows.some((row) => /inf/i.test(row[field.name])) && `${name} has infinite values, which are not drawn.`;
  return { traces, corrections, notices: [notice, thinnedText, infinite] };
}

/** A held value from before a shot must not stretch its plot. */
function extentOf(traces, starts) {
  const xs = traces.flatMap(({ points, heldUntil }) => {
    const shown = heldUntil === null ? points : points.filter(({ x }) => x >= Math.min(...starts));
    return points.length ? [shown[0]?.x, shown.at(-1)?.x, heldUntil, heldUntil === null ? null : 0] : [];
  });
  const known = xs.filter((x) => x !== null && x !== undefined);
  const [first, last] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  return first < last ? [first, last] : [first - 0.5, last + 0.5];
}

export async function readTraces(requests, selection, window) {
  const { topic, field, series } = selection;
  const now = daemonTime();
  const shots = window.shots.length ? await alignShots(requests, topic, window.shots) : [];
  const origin = shots.length ? null : window.range ? BigInt(window.origin) : now;
  const parts = shots.length
    ? shots.flatMap((shot) => series.map((each) => ({ series: each, shot, zero: shot.zero, bounds: boundsInShot(window.range, shot) })))
    : series.map((each) => ({ series: each, zero: origin, bounds: boundsOf(window, now) }));
  const read = await Promise.all(parts.slice(0, mostTraces).map((part) => readSeries(requests, selection, part)));
  const traces = read.flatMap((each) => each.traces);
  const starts = shots.map(({ start }) => start ?? 0);
  const range = window.range ?? (shots.length ? extentOf(traces, starts) : [-window.span, 0]);
  for (const { points, heldUntil } of traces) {
    if (heldUntil === null) markHoles(points, (range[1] - range[0]) / stretches);
    else if (points[0]?.x < range[0]) points[0].held = true;
  }
  // No one window fits an unannounced shot and another, so such shots are taken away whole.
  const sharedRange = shots.length > 1 && shots.some(({ unannounced }) => unannounced) ? null : window.range;
  const notices = [...shots.flatMap((shot) => noticesOf(shot, window.range)), ...read.flatMap((each) => each.notices)];
  return {
    traces,
    range,
    origin,
    bounds: shots.length ? boundsInShot(sharedRange, shots[0]) : boundsOf(window, now),
    label: shots.length ? `t (s) from ${shots.some(({ instead }) => instead) ? "each shot's zero" : "the trigger"}` : "time (UTC)",
    isText: field.type === "string",
    corrections: [...new Set(read.flatMap((each) => each.corrections))],
    notices: [...new Set(notices.filter(Boolean))],
  };
}
