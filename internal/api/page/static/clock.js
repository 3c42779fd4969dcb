// The daemon's clock. The browser's own may be off, so only its stopwatch is used.

import { nanoseconds } from "./format.js";

let known = { time: 0n, at: 0 };

export function setClock(time) {
  known = { time: nanoseconds(time), at: performance.now() };
}

/** The daemon's time in nanoseconds, now or at some reading of performance.now(). */
export const daemonTime = (at = performance.now()) => known.time + BigInt(Math.round((at - known.at) * 1e6));
