// How an array of one dimension changes over time, as an image with a column for each sample.

import { parameter } from "./address.js";
import { chart } from "./chart.js";
import { h, note } from "./dom.js";
import { nanoseconds, secondsBetween } from "./format.js";
import { extremes, numberOf } from "./paint.js";
import { standing, watch } from "./readings.js";

const mostColumns = 400;

/** Of each element's least and greatest value in a step, it keeps the one that is further from its mean, so that spikes and dips both show. */
async function readExtremes(read, name, step) {
  const [lows, highs] = await Promise.all(["min", "max"].map((method) => read({ resample: `${step}ns`, method })));
  const meanAt = (index) => {
    const numbers = [...lows, ...highs].map((row) => numberOf(row[name][index])).filter(Number.isFinite);
    return numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
  };
  const [means, lowsAt] = [[], new Map(lows.map((row) => [row.time, row[name]]))];
  const further = (row) => (high, index) => {
    const low = lowsAt.get(row.time)?.[index] ?? high;
    means[index] ??= meanAt(index);
    return means[index] - numberOf(low) > numberOf(high) - means[index] ? low : high;
  };
  return highs.map((row) => ({ ...row, [name]: row[name].map(further(row)) }));
}

async function readProfiles(requests, selection, shot, extent) {
  const { topic, field, series, recorded } = selection;
  const step = extent.total > mostColumns && (extent.last - extent.first) / BigInt(mostColumns) + 1n;
  const request = { ...series[0].request, shot, ...extent.bounds, live: !topic.tiered, as_recorded: recorded };
  const read = async (more) =>
    (await requests.rows(["samples", topic.name], { ...request, ...more })).rows.filter((row) => row[field.name]);
  const rows = step ? await readExtremes(read, field.name, step) : await read({});
  const origin = typeof rows[0]?.t === "number" ? null : extent.first;
  const xOf = (row) => (origin === null ? row.t : secondsBetween(origin, nanoseconds(row.time)));
  const columns = rows.map((row) => ({
    x: xOf(row),
    time: step ? `the step from ${row.time}` : row.time,
    values: row[field.name],
    numbers: row[field.name].map(numberOf),
  }));
  columns.sort((one, other) => one.x - other.x);
  const intervals = columns
    .slice(1)
    .map(({ x }, at) => x - columns[at].x)
    .sort((one, other) => one - other);
  const usual = step ? Number(step) / 1e9 : intervals[intervals.length >> 1] || 1;
  columns.forEach((column, at) => {
    const next = columns[at + 1]?.x ?? Infinity;
    column.until = next - column.x < 1.5 * usual || (topic.class === "state" && next < Infinity) ? next : column.x + usual;
  });
  const image = { columns, shades: extremes(columns.flatMap(({ numbers }) => numbers)), unit: rows[0]?.unit ?? field.unit ?? "" };
  const range = [columns[0]?.x ?? 0, columns.at(-1)?.until ?? 1];
  return { traces: [], image, range, origin, step, label: origin === null ? "t (s) in the shot" : "time (UTC)" };
}

export function overTime(selection, shot, extent) {
  const { topic, field, series, recorded } = selection;
  const key = ["profiles", topic.name, field.name, series[0], recorded, shot, parameter("span")];
  const reading = watch(key, (requests) => readProfiles(requests, selection, shot, extent), { every: 30_000, version: extent.last });
  const { image, step } = reading.value ?? {};
  return h(
    "div",
    h("h2", "Over time"),
    standing(reading),
    chart(reading),
    image?.columns.length > 0 &&
      note(
        `Dark blue is ${image.shades[0]}, and yellow is ${image.shades[1]}.`,
        step && ` Each column is a step of ${Number(step) / 1e9} s, and has each element's most unusual value in that.`,
      ),
  );
}
