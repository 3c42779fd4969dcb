// A view says which readings it needs each time that it is drawn. They are kept current for as long as it does, and are shown with their age.

import { Requests } from "./api.js";
import { daemonTime } from "./clock.js";
import { h } from "./dom.js";
import { span, timeOfDay } from "./format.js";

const [retryAfter, lateAfter] = [2000, 4000];
const readings = new Map();

/** Fires "change" when a reading has an answer. */
export const answers = new EventTarget();

class Reading {
  warnings = [];
  #stop = new AbortController();
  // The times that the last two reads took. Only if both were long is the work heavy: one may have met an outage.
  #costs = [];

  /** How long after the last read the next is due. The daemon spends one part in `share` of its time on it. */
  get #pause() {
    if (this.error) return retryAfter;
    const { every, share, version } = this.wish;
    const hurried = version !== this.version || this.warnings.length > 0;
    return Math.max(hurried ? Math.min(every, retryAfter) : every, this.#costs.length < 2 ? 0 : share * Math.min(...this.#costs));
  }

  get old() {
    const late = lateAfter + 2 * Math.min(...this.#costs, lateAfter);
    return Boolean(this.error) || performance.now() - (this.ended ?? this.began) > this.#pause + late;
  }

  async poll() {
    if (this.busy || this.wish.held || performance.now() < this.ended + this.#pause) return;
    Object.assign(this, { busy: true, began: performance.now(), version: this.wish.version });
    const requests = new Requests({ ...this.wish, signal: this.#stop.signal });
    try {
      this.value = await this.wish.read(requests);
      Object.assign(this, { error: null, warnings: [...requests.warnings], at: performance.now() });
      this.#costs = [this.at - this.began, ...this.#costs.slice(0, 1)];
    } catch (error) {
      this.error = error;
    }
    Object.assign(this, { busy: false, ended: performance.now() });
    answers.dispatchEvent(new Event("change"));
  }

  /** What was slow during an outage need not be so now. */
  hurry() {
    [this.#costs, this.version] = [[], Symbol()];
  }

  stop() {
    this.#stop.abort();
  }
}

/**
 * Returns the reading that a key names, which has no value until its first answer.
 * A new `version` brings the next read forward, and `held` puts it off.
 */
export function watch(key, read, wish = {}) {
  const name = JSON.stringify(key);
  if (!readings.has(name)) readings.set(name, new Reading());
  const reading = readings.get(name);
  const whole = { read, every: 2000, share: 20, ...wish };
  if (!reading.wanted || whole.every < reading.wish.every) reading.wish = whole;
  reading.wanted = true;
  return reading;
}

/** Returns a reading only if the view that is being drawn has it already. */
export const watched = (key) => [readings.get(JSON.stringify(key))].find((reading) => reading?.wanted);

/** Is called after each drawing. It ends the readings that were not wanted, and starts those that are due. */
export function pollWanted() {
  for (const [name, reading] of readings) {
    if (reading.wanted) reading.poll();
    else readings.delete(name) && reading.stop();
    reading.wanted = false;
  }
}

export function hurryAll() {
  for (const reading of readings.values()) reading.hurry();
}

const leads = { 400: "That cannot be shown.", 403: "You may not see this.", 404: "There is no such thing.", 409: "It is not whole." };

function failureOf({ message, status }) {
  const lead = status ? (leads[status] ?? "The daemon cannot answer this now.") : "This could not be read.";
  return h("p.bad", h("b", lead), " ", message);
}

/** What must stand beside a reading's value: its failure, its warnings and its age. */
export function standing(reading) {
  const { error, warnings, at, old } = reading;
  const when = at && `${timeOfDay(daemonTime(at))} UTC`;
  let age = !error && h("p.age.muted", old ? "Still waiting for the daemon…" : "Loading…");
  if (at)
    age = old
      ? h("p.age.bad", `Out of date: read at ${when}, ${span((performance.now() - at) / 1000)} ago.`)
      : h("p.age.muted", `Read at ${when}.`);
  return h(
    "div.standing",
    error && failureOf(error),
    warnings.map((warning) => h("p.warn", h("b", "This may be partial: "), warning)),
    age,
  );
}

export const framed = (reading, draw) => [standing(reading), reading.at && h(`div.stack.${reading.old ? "old" : ""}`, draw(reading.value))];
