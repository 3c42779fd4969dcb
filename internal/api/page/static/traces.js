// Fetches what a plot shows. Its x is the seconds from a shot's trigger, or else from an origin in nanoseconds.

import { readSamples } from "./api.js";
import { nanoseconds, seriesName } from "./format.js";

export const mostTraces = 24;

/** Returns a trace for each series in each shot, or for each series between two times. */
export async function fetchTraces({ topic, field, series, shots, origin }, window) {
  const wanted = (shots.length ? shots : [null]).flatMap((shot) => series.map((id) => ({ shot, id }))).slice(0, mostTraces);
  const fetchOne = async ({ shot, id }) => {
    const [key, ...values] = JSON.parse(id);
    const labels = (topic.labels ?? []).map((name, at) => [name, values[at] ?? ""]);
    const parameters = [...Object.entries(window), ...labels.map((pair) => ["label", pair.join("=")])];
    if (key) parameters.push(["key", key]);
    if (shot) parameters.push(["shot", shot]);
    const { rows, warning, corrections, unknown } = await readSamples(topic.name, parameters).catch((error) => {
      if (error.status !== 404) throw error;
      return { rows: [], unknown: error.message };
    });
    const name = seriesName({ key, labels: Object.fromEntries(labels.filter(([, value]) => value)) }) || field.name;
    const unit = rows.at(-1)?.unit ?? field.unit ?? "";
    const points = pointsOf(rows, field, shot ? null : origin);
    return { name: shot ? `${name}, shot ${shot}` : name, unit, warning, corrections, unknown, points };
  };
  return Promise.all(wanted.map(fetchOne));
}

function pointsOf(rows, field, origin) {
  const values = rows.filter((row) => row[field.name] !== null);
  if (field.shape) return (values.at(-1)?.[field.name] ?? []).flat(Infinity).map((value, at) => [at, value]);
  const x = (row) =>
    origin === null && row.t !== null ? row.t : Number(nanoseconds(row.time) - (origin ?? nanoseconds(rows[0].time))) / 1e9;
  return values.map((row) => [x(row), row[field.name]]).sort(([one], [other]) => one - other);
}

/** A time of day, with as many digits as a step between ticks needs. */
export const clock = (origin) => (x, step) => {
  const ns = origin + BigInt(Math.round(x * 1e9));
  const text = new Date(Number(ns / 1000000n)).toISOString();
  const digits = Math.min(Math.max(Math.ceil(-Math.log10(step || 1) - 1e-9), 0), 9);
  if (step >= 3600) return text.slice(5, 16).replace("T", " ");
  return (
    text.slice(11, 19) +
    (digits
      ? `.${String(ns % 1000000000n)
          .padStart(9, "0")
          .slice(0, digits)}`
      : "")
  );
};
