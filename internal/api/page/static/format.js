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

export const secondsBetween = (from, to) => Number(to - from) / 1e9;
export const timeText = (ns) =>
  `${new Date(Number(ns / 1000000n)).toISOString().slice(0, 19)}.${String(ns % 1000000000n).padStart(9, "0")}Z`;
export const timeOfDay = (ns) => timeText(ns).slice(11, 19);
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** Spells out the characters that cannot be seen. */
export function visible(text) {
  const named = { "\t": "\\t", "\r": "\\r", "\n": "\\n\n" };
  const spelled = (letter) => named[letter] ?? `\\u{${letter.codePointAt(0).toString(16)}}`;
  return text.replace(/(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\ufffd]/gu, spelled);
}

export function seriesName({ key, labels }) {
  return [key, ...Object.entries(labels ?? {}).map(([name, value]) => `${name}=${value}`)].filter(Boolean).join(" ");
}
