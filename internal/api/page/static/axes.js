// The axes of a chart, which uPlot draws. Each unit has one of its own.

import { timeText } from "./format.js";

export const style = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();

function short(value) {
  const rounded = Number(value.toPrecision(14));
  return value !== 0 && (Math.abs(value) >= 1e6 || Math.abs(value) < 1e-4) ? rounded.toExponential() : String(rounded);
}

/** A time, with as many digits as a step between ticks needs. */
function clock(origin, x, step) {
  const text = timeText(origin + BigInt(Math.round(x * 1e9)));
  const digits = Math.min(Math.max(Math.ceil(-Math.log10(step || 1) - 1e-9), 0), 9);
  return step >= 3600 ? text.slice(5, 16).replace("T", " ") : text.slice(11, digits ? 20 + digits : 19);
}

/** `scales` has the least and greatest value by unit, and `words` the text of each whole value, if the traces are of text. */
export function drawAxes(parent, { range, label, origin, wholeX, scales, words }, paint) {
  const look = {
    stroke: style("--muted"),
    grid: { stroke: style("--line"), width: 1 },
    ticks: { show: false },
    labelFont: "12px system-ui",
  };
  const showX = (x, step) => (origin === null ? (wholeX && x % 1 ? "" : short(x)) : clock(origin, x, step));
  const showY = (y) => (words ? (words[y]?.slice(0, 20) ?? "") : short(y));
  const size = (_, values) => 14 + 7 * Math.min(Math.max(3, ...(values ?? []).map((value) => value.length)), 20);
  const units = [...scales.keys()];
  const yAxis = (unit, at) => ({
    ...look,
    scale: `y ${unit}`,
    label: unit || undefined,
    side: at % 2 ? 1 : 3,
    grid: { ...look.grid, show: at === 0 },
    size,
    values: (_, ticks) => ticks.map(showY),
  });
  const options = {
    width: parent.clientWidth,
    height: Math.max(Math.min(innerHeight - 480, 560), 340),
    scales: {
      x: { time: false, range: () => range },
      ...Object.fromEntries(units.map((unit) => [`y ${unit}`, { range: () => scales.get(unit) }])),
    },
    cursor: { show: false },
    legend: { show: false },
    hooks: { draw: [paint] },
    axes: [{ ...look, label, space: 100, values: (_, ticks) => ticks.map((x) => showX(x, ticks[1] - ticks[0])) }, ...units.map(yAxis)],
    series: [{}, ...units.map((unit) => ({ scale: `y ${unit}`, paths: () => null, points: { show: false } }))],
  };
  return new uPlot(options, [range, ...units.map((unit) => scales.get(unit))], parent);
}
