// The time that each shot of a plot counts from, and what a reader must be told of that.

import { Failure, machineOf } from "./api.js";
import { nanoseconds, secondsBetween } from "./format.js";

/** For a shot that was never announced, or whose announcement the caller may not read. */
async function alignBySamples(requests, topic, id) {
  const { rows } = await requests.rows(["samples", topic.name], { shot: id, points: 4, previous: topic.class === "state" });
  if (id === "last" || (id.includes("..") && !rows.some((row) => row.shot_id === id))) {
    throw new Failure(`A plot takes each shot by its own id, and not as ${id}.`, 400);
  }
  const [first] = rows.toSorted((one, other) => one.time.localeCompare(other.time));
  if (!first) return { id, zero: 0n };
  if (first.t === null) return { id, zero: nanoseconds(first.time), instead: "its first sample", unannounced: true };
  const zero = nanoseconds(first.time) - BigInt(Math.round(first.t * 1e9));
  return { id, zero, instead: "its trigger or its start, which you may not see" };
}

/** Returns each shot with its `zero`, and as `instead` what that is if not its trigger. Its `start` and `end` are seconds from there. */
export async function alignShots(requests, topic, ids) {
  const listed = await requests.page(["shots", machineOf(topic.name)], { shot: ids }).catch((error) => {
    if (error.status !== 403 && error.status !== 404) throw error;
    return { items: [] };
  });
  const aligned = (id) => {
    const { trigger, start, end } = listed.items.find((shot) => shot.shot_id === id) ?? {};
    if (!trigger && !start) return alignBySamples(requests, topic, id);
    const zero = nanoseconds(trigger ?? start);
    const since = (time) => (time ? secondsBetween(zero, nanoseconds(time)) : undefined);
    return { id, zero, start: since(start), end: since(end), instead: !trigger && "its start" };
  };
  return Promise.all(ids.map(aligned));
}

/** `range` is that of a zoom, if there is one. */
export function noticesOf({ id, instead, start, end }, range) {
  return [
    instead && `Shot ${id} is aligned on ${instead}.`,
    range?.[0] < start && `Shot ${id} starts at t = ${start} s. What came before is shown only if it names the shot.`,
    range?.[1] > end && `Shot ${id} ends at t = ${end} s. What came later is shown only if it names the shot.`,
  ];
}
