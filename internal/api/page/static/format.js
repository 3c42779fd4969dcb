export const count = (number) => Math.round(number).toLocaleString("en-US");
export const counted = (number, thing) => `${count(number)} ${thing}${number === 1 ? "" : "s"}`;

function scaled(number, step, units) {
  const power = Math.min(Math.max(Math.floor(Math.log(number) / Math.log(step)), 0), units.length - 1);
  const value = number / step ** power;
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(2 + (value >= 10)))}${units[power]}`;
}

export const brief = (number) => scaled(number, 1000, ["", " k", " M", " G"]);
export const bytes = (number) => scaled(number, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
export const span = (seconds) => scaled(seconds, 60, [" s", " min", " h"]);
export const moment = (time) => (time ? time.slice(0, 19).replace("T", " ") : "–");
export const nanoseconds = (time) => BigInt(Date.parse(`${time.slice(0, 19)}Z`)) * 1000000n + BigInt(time.slice(20, 29));

export function seriesName({ key, labels }) {
  return [key, ...Object.entries(labels ?? {}).map(([name, value]) => `${name}=${value}`)].filter(Boolean).join(" ");
}
