// The plot view. All that it shows is in the address, so that is a link to it.

import { get, hasSamples, machineOf, shotsTopic } from "./api.js";
import { Chart } from "./chart.js";
import { address, h, note } from "./dom.js";
import { counted, seriesName } from "./format.js";
import { clock, fetchTraces, mostTraces } from "./traces.js";

const spans = { 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h" };
const mostOffered = 24;
const shortestWindow = 20e-9;

/** Where the key is the shot, a series is the same one in every shot. */
export function seriesId(topic, { key, labels }) {
  return JSON.stringify([topic.key === "shot_id" ? "" : key, ...(topic.labels ?? []).map((name) => labels[name] ?? "")]);
}

const chip = (text, pressed, onclick) => h("button", { type: "button", ariaPressed: String(pressed), onclick }, text);
const toggled = (items, item) => (items.includes(item) ? items.filter((other) => other !== item) : [...items, item]);

function choice(label, names, chosen, onchoose) {
  const options = names.map((name) => h("option", { value: name, selected: name === chosen }, name));
  return h("select", { ariaLabel: label, onchange: (event) => onchoose(event.target.value) }, options);
}

class View {
  constructor(root, parameters, topics, closed) {
    this.topics = topics;
    this.topic = topics.find(({ name }) => name === parameters.get("topic")) ?? topics[0];
    this.machine = machineOf(this.topic.name);
    this.seesShots = !closed.includes(shotsTopic(this.machine));
    this.fields = this.topic.counts ? [{ ...this.topic.fields[0], name: "value" }] : this.topic.fields;
    this.field = this.fields.find(({ name }) => name === parameters.get("field")) ?? this.fields[0];
    [this.series, this.shots] = [parameters.getAll("series"), parameters.getAll("shot")];
    this.span = Number(parameters.get("span")) || null;
    this.origin = BigInt(parameters.get("origin") ?? `${Date.now()}000000`);
    this.range = parameters.has("x0") ? ["x0", "x1"].map((name) => Number(parameters.get(name))) : null;
    [this.controls, this.caption, this.offered, this.recent, this.turn] = [h("div"), h("div"), [], [], 0];
    this.filter = h("input", {
      type: "search",
      placeholder: "Find a series",
      ariaLabel: "Find a series",
      oninput: () => this.showSeries(),
    });
    this.seriesChips = h("span.controls");
    const canvas = h("div.chart");
    this.chart = new Chart(canvas, (range) => this.change({ range: range && [range[0], Math.max(range[1], range[0] + shortestWindow)] }));
    root.append(h("section", this.controls, canvas, this.caption));
  }

  get live() {
    return !this.shots.length && (!this.range || this.field.shape);
  }

  now() {
    return Date.now() / 1000 - Number(this.origin / 1000n) / 1e6;
  }

  async start() {
    await this.listShots();
    const over = this.recent.find((shot) => shot.end);
    if (!this.shots.length && !this.span && !this.range && over && this.topic.tiered) this.shots = [over.shot_id];
    await this.changeShots({});
  }

  /** Keeps up with new shots, with the first series of an empty topic, and with live samples. */
  async follow() {
    const before = this.recent[0]?.shot_id;
    await this.listShots();
    if (this.recent[0]?.shot_id !== before) this.showControls();
    if (!this.offered.length) await this.listSeries().then(() => this.offered.length && this.change({}));
    else if (this.live && this.now() >= this.due) await this.load();
  }

  async listShots() {
    if (this.seesShots) this.recent = (await get(["shots", this.machine], { last: 8 })).reverse();
  }

  /** Other shots may have other series. */
  async changeShots(changes) {
    Object.assign(this, changes);
    await this.listSeries().catch((error) => {
      if (error.status !== 404) throw error; // the plot will say that the shot is unknown
    });
    await this.change({});
  }

  async listSeries() {
    const list = (parameters) => get(["keys", this.topic.name], { ...parameters, allow_partial: true });
    const windows = this.shots.length
      ? this.shots.map((shot) => ({ shot }))
      : [{ live: true, from: this.topic.class === "state" ? "-1h" : "-10s" }];
    let found = (await Promise.all(windows.map(list))).flat();
    if (!found.length && this.topic.tiered) found = await list({});
    const name = (each) => seriesName({ ...each, key: this.topic.key === "shot_id" ? "" : each.key }) || this.field.name;
    this.offered = [...new Map(found.map((each) => [seriesId(this.topic, each), name(each)]))];
    if (!this.series.length) this.series = this.offered.slice(0, this.shots.length > 1 ? 1 : 4).map(([id]) => id);
  }

  async change(changes) {
    Object.assign(this, changes, { traces: null });
    this.span ??= 60;
    const { topic, field, series, shots, span, origin, range } = this;
    const when = shots.length ? { shot: shots } : { span, origin: range && String(origin) };
    history.replaceState(
      null,
      "",
      address("plot", { topic: topic.name, field: field.name, series, ...when, x0: range?.[0], x1: range?.[1] }),
    );
    this.showControls();
    await this.load().catch((error) => this.caption.replaceChildren(h("p.bad", error.message)));
  }

  showControls() {
    const { topic, fields, field, shots } = this;
    const ids = [...new Set([...this.recent.map((shot) => shot.shot_id), ...shots])];
    const another = h("input", { placeholder: "Another shot", ariaLabel: "Another shot", size: 11 });
    another.onchange = () =>
      another.value.trim() && this.changeShots({ shots: [...new Set([...shots, another.value.trim()])], range: null });
    const toggleShot = (id) =>
      this.changeShots({ shots: toggled(shots, id), range: shots.length && toggled(shots, id).length ? this.range : null });
    const goTo = (name) => location.assign(address("plot", { topic: name, shot: machineOf(name) === this.machine ? shots : [] }));
    const names = (items) => items.map(({ name }) => name);
    this.controls.replaceChildren(
      h(
        "div.controls",
        h("span.muted", "Topic"),
        choice("Topic", names(this.topics), topic.name, goTo),
        fields.length > 1 &&
          choice("Field", names(fields), field.name, (name) =>
            this.change({ field: fields.find((each) => each.name === name), range: null }),
          ),
        h("span.muted", "Live"),
        Object.entries(spans).map(([span, text]) =>
          chip(text, !shots.length && this.span === Number(span), () => this.changeShots({ span: Number(span), shots: [], range: null })),
        ),
      ),
      h(
        "div.controls",
        h("span.muted", "Shots"),
        ids.map((id) => chip(id, shots.includes(id), () => toggleShot(id))),
        another,
      ),
      h("div.controls", h("span.muted", "Series"), this.offered.length > mostOffered && this.filter, this.seriesChips),
    );
    this.showSeries();
  }

  showSeries() {
    const found = this.offered.filter(([, name]) => name.toLowerCase().includes(this.filter.value.toLowerCase())).slice(0, mostOffered);
    const shown = this.offered.filter((each) => found.includes(each) || this.series.includes(each[0]));
    this.seriesChips.replaceChildren(
      ...shown.map(([id, name]) => chip(name, this.series.includes(id), () => this.change({ series: toggled(this.series, id) }))),
    );
  }

  /** Samples may come late, so a live plot asks again from the trace that is furthest behind. */
  unsettledFrom() {
    const [usual, most] = [3, 60];
    const ends = this.field.shape ? [] : this.traces.map(({ points }) => (points.at(-1)?.[0] ?? -Infinity) - 1e-6);
    return Math.max(Math.min(this.fetchedTo - usual, ...ends), this.fetchedTo - most);
  }

  /** What to ask for. */
  window() {
    const points = this.field.shape ? 3 : 2 * Math.max(this.chart.parent.clientWidth, 300) * this.fields.length;
    const absolute = (x) => this.origin + BigInt(Math.round(x * 1e9));
    if (this.live) {
      const from = Math.max(this.traces ? this.unsettledFrom() : -Infinity, this.now() - this.span);
      const share = Math.min((this.now() - from) / this.span, 1);
      const reach = this.traces || !this.topic.tiered ? { live: true } : { previous: this.topic.class === "state" };
      return [{ from: absolute(from), points: Math.max(Math.ceil(points * share), 3), ...reach }, from];
    }
    if (!this.range || this.field.shape) return [{ points }];
    const [from, to] = this.range;
    return [this.shots.length ? { points, t0: from, t1: to } : { points, from: absolute(from), to: absolute(to) }];
  }

  async load() {
    const [turn, began, [window, from]] = [++this.turn, this.now(), this.window()];
    this.due = Infinity;
    const traces = await fetchTraces(this, window).finally(() => {
      // However heavy the topic, a live plot keeps the daemon busy for a fiftieth of the time at most.
      if (turn === this.turn) this.due = began + (window.live ? 50 * (this.now() - began) : 0);
    });
    if (turn !== this.turn) return;
    for (const trace of traces) trace.warnedAt = began;
    this.traces?.forEach(({ points, warning, warnedAt }, at) => {
      // The older part of a live plot is not read again, so its warning stays for as long as it is in view.
      if (warning && !traces[at].warning && warnedAt > began - this.span) Object.assign(traces[at], { warning, warnedAt });
      const kept = points.filter(([x], place) => x < from && (points[place + 1]?.[0] ?? Infinity) >= began - this.span);
      if (!this.field.shape) traces[at].points.unshift(...kept);
      else if (!traces[at].points.length) traces[at].points = points;
    });
    [this.traces, this.fetchedTo] = [traces, began];
    this.draw(traces, began);
  }

  draw(traces, now) {
    const { field, shots, topic } = this;
    const byTime = !shots.length && !field.shape;
    const label = field.shape ? `index in the latest ${field.name}` : byTime ? "time (UTC)" : "t (s) from the trigger";
    const range = this.range ?? (byTime ? [now - this.span, now] : null);
    this.chart.draw({
      traces,
      range,
      label,
      showX: byTime ? clock(this.origin) : null,
      stepped: topic.class === "state" && !field.shape,
      text: field.type === "string",
    });
    const total = traces.reduce((sum, { points }) => sum + points.length, 0);
    const distinct = (name) => [...new Set(traces.flatMap((trace) => trace[name]).filter(Boolean))];
    const corrections = distinct("corrections");
    const warnings = distinct("warning");
    const none = warnings.length ? "No samples could be read." : "No samples in this window.";
    const some = `${counted(total, "real sample")}, ${warnings.length ? "of those that could be read" : "with every extreme"}.`;
    const shown = total ? some : this.series.length ? none : "Choose a series.";
    this.caption.replaceChildren(
      ...warnings.map((warning) => h("p.bad", h("b", "This plot may be partial: "), warning)),
      note(
        shown,
        corrections.length > 0 && ` Corrected by ${corrections.join(", ")}.`,
        " Drag to zoom. ",
        this.range && chip("Reset zoom", false, () => this.change({ range: null })),
        " ",
        h("a", { href: location.hash }, "Link to this view"),
      ),
      ...distinct("unknown").map((message) => h("p.warn", message)),
      ...(this.series.length * Math.max(shots.length, 1) > mostTraces
        ? [h("p.warn", `Only the first ${mostTraces} traces are drawn.`)]
        : []),
    );
  }
}

export function plot(root, parameters, { topics, closed = [] }) {
  const open = topics.filter((topic) => hasSamples(topic) && !closed.includes(topic.name));
  if (closed.includes(parameters.get("topic"))) throw new Error(`You may not read ${parameters.get("topic")}.`);
  if (!open.length) throw new Error("There is no topic of samples that you may read.");
  const view = new View(root, parameters, open, closed);
  let started = false;
  return async (status) => {
    if (!started) {
      await view.start();
      started = true;
    } else if (status.kafka.up) await view.follow();
  };
}
