// The viewer of a field that has a shape: one sample at a time, chosen with a slider, and a profile over time.

import { amend, go, parameter } from "./address.js";
import { chart } from "./chart.js";
import { button, controls, h, note } from "./dom.js";
import { count, counted, nanoseconds, timeText } from "./format.js";
import { frameImage } from "./frame.js";
import { overTime } from "./profiles.js";
import { standing, watch } from "./readings.js";
import { takeAway } from "./takeaway.js";

const mostElements = 2 ** 22;

const requestOf = ({ series, recorded }, shot) => ({ ...series[0].request, shot, as_recorded: recorded });

/** Returns how many samples there are, and the times of the first and the last. A held state counts too. */
async function readExtent(requests, selection, shot, bounds) {
  const { topic } = selection;
  const request = { ...requestOf(selection, shot), ...bounds, live: !topic.tiered };
  const found = await requests.json(["keys", topic.name], { ...request, allow_partial: true });
  if (topic.class === "state" && topic.tiered) {
    const [held] = (await requests.rows(["samples", topic.name], { ...request, previous: true, points: 2 })).rows;
    if (held && found.every(({ first }) => held.time < first)) found.push({ first: held.time, last: held.time, count: 1 });
  }
  const times = found.flatMap(({ first, last }) => [first, last]).sort();
  const total = found.reduce((sum, each) => sum + each.count, 0);
  return total ? { total, first: nanoseconds(times[0]), last: nanoseconds(times.at(-1)), bounds } : { total };
}

const periodOf = ({ total, first, last }) => (total > 1 ? (last - first) / BigInt(total - 1) : 0n);

/** Returns the first sample from a time on. It looks nearby first, so that the daemon need not go through a whole film. */
async function readSample(requests, selection, shot, extent, at) {
  const { topic, field } = selection;
  const mayBeHeld = topic.class === "state" && topic.key !== "shot_id" && at <= extent.first; // from before the shot
  const within = (to) => ({ ...requestOf(selection, !mayBeHeld && shot), from: timeText(at), to: timeText(to + 1n), live: !topic.tiered });
  const first = async (to) => {
    const [{ first: time } = {}] = await requests.json(["keys", topic.name], { ...within(to), allow_partial: true });
    return time && nanoseconds(time);
  };
  const time = (await first(at + periodOf(extent))) ?? (await first(extent.last > at ? extent.last : at));
  const { rows, corrections } = time ? await requests.rows(["samples", topic.name], within(time)) : { rows: [] };
  const row = rows.at(-1);
  if (!row) return null;
  const [values, unit] = [(row[field.name] ?? []).flat(Infinity), row.unit ?? field.unit ?? ""];
  const trace = { name: field.name, unit, points: values.map((value, x) => ({ x, value })) };
  const drawn = field.shape.length > 1 ? { values, unit, rows: row[field.name]?.length } : { traces: [trace] };
  const axis = field.axes?.[0] ?? "index";
  return { ...drawn, range: [0, Math.max(values.length - 1, 1)], origin: null, label: axis, xName: axis, wholeX: true, row, corrections };
}

function slider(extent, at, shown) {
  const { total, first, last } = extent;
  const period = periodOf(extent);
  // A place asks for the first sample from half a period before it, since times are rounded and may jitter.
  const timeOf = (place) =>
    place >= total - 1 ? null : first + ((last - first) * BigInt(place)) / BigInt(total - 1) - (place ? period / 2n : 0n);
  const place = period
    ? Math.min(Math.max(Math.round((Number(at - first) + Number(period) / 4) / Number(period) + 0.25), 0), total - 1)
    : 0;
  const oninput = (event) => amend({ at: timeOf(Number(event.target.value)) });
  return controls(
    "Sample",
    h("input", { type: "range", ariaLabel: "Sample", min: 0, max: total - 1, value: String(place), oninput }),
    button("Next", () => shown && shown < last && go({ at: shown + 1n })),
    button("Latest", () => go({ at: null })),
  );
}

function oneSample(selection, shot, extent) {
  const { topic, field, series, recorded, version } = selection;
  const at = parameter("at") ? BigInt(parameter("at")) : extent.last;
  const key = ["sample", topic.name, field.name, series[0], recorded, shot, parameter("at")];
  const read = (requests) => readSample(requests, selection, shot, extent, at);
  const reading = watch(key, read, { every: 30_000, version: parameter("at") ? version : extent.last });
  const { row, corrections, values } = reading.value ?? {};
  const shown = row && nanoseconds(row.time);
  const isLatest = shown === extent.last;
  return [
    slider(extent, at, shown),
    standing(reading),
    field.shape.length === 1 ? chart(reading) : values?.length > 0 && h(`div.stack.${reading.old ? "old" : ""}`, frameImage(reading.value)),
    reading.at && (!row || row[field.name] === null) && note("There is no such array at this time."),
    row &&
      note(
        `${isLatest ? "The latest" : "One"} of ${counted(extent.total, "sample")}, taken at ${row.time}`,
        typeof row.t === "number" && `, t = ${row.t} s`,
        ".",
        field.shape.length > 2 && " Its further dimensions lie side by side in each row.",
        corrections.length > 0 && ` Corrected by ${corrections.join(", ")}.`,
      ),
    row &&
      topic.tiered &&
      takeAway("read", { ...selection, series: series.slice(0, 1) }, { shot, from: row.time, to: timeText(shown + 1n) }),
  ];
}

/** `boundsNow` returns the window that is to be looked at. */
export function arrayViewer(selection, shot, boundsNow) {
  const { topic, field, series, recorded, version } = selection;
  const elements = field.shape.reduce((product, size) => product * Math.abs(size), 1);
  if (elements > mostElements) {
    return [
      note(`A sample has ${count(elements)} values, and the page shows ${count(mostElements)} at most.`),
      takeAway("read", selection, { shot }),
    ];
  }
  const key = ["extent", topic.name, series[0], recorded, shot, parameter("span"), parameter("x0")];
  const reading = watch(key, (requests) => readExtent(requests, selection, shot, boundsNow()), { every: shot ? 15_000 : 2000, version });
  const extent = reading.value;
  return [
    shot && h("h2", `Shot ${shot}`),
    (!extent || reading.old || reading.warnings.length > 0) && standing(reading),
    extent && !extent.total && note("No samples in this window."),
    extent?.total > 0 && h("div", { key: "sample" }, oneSample(selection, shot, extent)),
    extent?.total > 1 && field.shape.length === 1 && overTime(selection, shot, extent),
  ];
}
