// A chart that zooms by pointer, touch and keyboard, with a readout of each trace's nearest sample.

import { drawAxes, style } from "./axes.js";
import { button, h, show } from "./dom.js";
import { extremes, numberOf, paintColumns, paintTrace } from "./paint.js";
import { table } from "./tables.js";

const shortestRange = 20e-9;

/** Returns the item whose x is nearest, or with `atOrBefore` the last one that is not later. */
function nearest(items, x, atOrBefore) {
  const later = items.findIndex((item) => item.x > x);
  const [before, next] = later < 0 ? [items.at(-1)] : [items[later - 1], items[later]];
  return !atOrBefore && next && (!before || next.x - x < x - before.x) ? next : before;
}

/** Gives each point its y, and returns the extent of each unit. Text is drawn as steps between its distinct values. */
function scalesOf({ traces, image }, words) {
  if (image) return new Map([["index", [-0.5, Math.max(1, ...image.columns.map(({ numbers }) => numbers.length)) - 0.5]]]);
  for (const point of traces.flatMap(({ points }) => points)) {
    point.y = words && point.value !== null ? words.indexOf(point.value) : numberOf(point.value);
  }
  const extent = (own) => {
    const [least, greatest] = extremes(own.flatMap(({ points }) => points.map(({ y }) => y)));
    return least <= greatest ? uPlot.rangeNum(least, greatest, 0.1, true) : [0, 1];
  };
  return new Map([...Map.groupBy(traces, ({ unit }) => unit)].map(([unit, own]) => [unit, extent(own)]));
}

class Chart extends HTMLElement {
  #drawn;
  #plot;
  // The cursor's place, as shares of the width and the height.
  #cursor = [1, 0.5];
  #pressedAt = null;
  #canvas = h("div.canvas", { tabIndex: 0, role: "application", ariaLabel: "Plot", onkeydown: (event) => this.#press(event) });
  #mark = h("div.mark");
  #readout = h("div.readout");
  #resizes = new ResizeObserver(() => this.#plot?.width !== this.clientWidth && this.#draw());
  #scheme = matchMedia("(prefers-color-scheme: dark)");

  #moves = {
    "Zoom in": ["+", () => this.#zoomBetween(0.25, 0.75)],
    "Zoom out": ["-", () => this.#zoomBetween(-0.5, 1.5)],
    Earlier: ["PageUp", () => this.#zoomBetween(-0.5, 0.5)],
    Later: ["PageDown", () => this.#zoomBetween(0.5, 1.5)],
    "Reset zoom": ["0", () => this.onzoom(null)],
  };

  set drawn(drawn) {
    this.#drawn = drawn;
    if (this.isConnected) this.#draw();
  }

  connectedCallback() {
    const buttons = this.onzoom ? Object.entries(this.#moves).map(([name, [, move]]) => button(name, move)) : [];
    this.replaceChildren(this.#canvas, h("div.controls", buttons), this.#readout);
    this.#resizes.observe(this);
    this.#scheme.onchange = () => this.#draw();
    this.#draw();
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    this.#scheme.onchange = null;
    this.#plot?.destroy();
  }

  #colourOf(at) {
    const colours = style("--traces").split(/\s+/);
    return { colour: colours[at % colours.length], dashed: at >= colours.length };
  }

  #draw() {
    this.#plot?.destroy();
    this.#plot = null;
    if (!this.#drawn) return show(this.#readout);
    const { traces, isText } = this.#drawn;
    const words = isText && [...new Set(traces.flatMap(({ points }) => points.map(({ value }) => value)))].filter((word) => word !== null);
    this.#plot = drawAxes(this.#canvas, { ...this.#drawn, words, scales: scalesOf(this.#drawn, words) }, (plot) => this.#paint(plot));
    this.#plot.over.append(this.#mark);
    this.#listen(this.#plot.over);
    this.#read();
  }

  #paint(plot) {
    const { ctx: context, bbox: box } = plot;
    const { traces, image, range } = this.#drawn;
    const margin = 4 * uPlot.pxRatio;
    const placeIn = (unit) => ({
      x: (x) => plot.valToPos(Math.max(x, 2 * range[0] - range[1]), "x", true), // a canvas drops what lies very far outside
      y: (y) => plot.valToPos(y, `y ${unit}`, true),
      width: box.width / uPlot.pxRatio,
    });
    context.save();
    context.beginPath();
    context.rect(box.left - margin, box.top, box.width + 2 * margin, box.height);
    context.clip();
    if (image) paintColumns(context, image, placeIn("index"));
    traces.forEach((trace, at) => {
      const { colour, dashed } = this.#colourOf(at);
      Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.25 * uPlot.pxRatio, lineJoin: "round" });
      context.setLineDash(dashed ? [6, 4] : []);
      paintTrace(context, trace, placeIn(trace.unit));
    });
    context.restore();
  }

  #xAt(share) {
    const [first, last] = this.#drawn.range;
    return share === 1 ? last : first + share * (last - first);
  }

  #zoomBetween(...shares) {
    if (!this.#drawn || !this.onzoom) return;
    const [first, last] = shares.map((share) => this.#xAt(share)).sort((one, other) => one - other);
    this.onzoom([first, Math.max(last, first + shortestRange)]);
  }

  #listen(area) {
    const sharesOf = ({ clientX, clientY }) => {
      const { left, bottom, width, height } = area.getBoundingClientRect();
      return [(clientX - left) / width, (bottom - clientY) / height].map((share) => Math.min(Math.max(share, 0), 1));
    };
    area.onpointermove = (event) => {
      this.#cursor = sharesOf(event);
      this.#read();
    };
    area.onpointerdown = (event) => {
      area.setPointerCapture(event.pointerId);
      this.#pressedAt = event.button === 0 ? sharesOf(event)[0] : null;
      area.onpointermove(event);
    };
    area.onpointerup = area.onpointercancel = (event) => {
      const [from, to] = [this.#pressedAt, this.#cursor[0]];
      this.#pressedAt = null;
      if (event.type === "pointerup" && from !== null && Math.abs(to - from) * area.clientWidth > 5) this.#zoomBetween(from, to);
      this.#read();
    };
    area.ondblclick = () => this.onzoom?.(null);
  }

  /** The arrows step from sample to sample. */
  #press(event) {
    const [, move] = Object.values(this.#moves).find(([key]) => key === event.key) ?? [];
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!this.#drawn || event.ctrlKey || event.metaKey || event.altKey || !(step || (move && this.onzoom))) return;
    event.preventDefault();
    if (move) return move();
    const { traces, image, range } = this.#drawn;
    const items = image?.columns ?? traces.find(({ points }) => points.length)?.points ?? [];
    const next = items[items.indexOf(nearest(items, this.#xAt(this.#cursor[0]))) + step];
    if (next) this.#cursor[0] = Math.min(Math.max((next.x - range[0]) / (range[1] - range[0]) + 1e-12, 0), 1);
    this.#read();
  }

  #read() {
    const { traces, image, origin, xName = "t (s)" } = this.#drawn;
    const [share, height] = this.#cursor;
    const [x, from] = [this.#xAt(share), this.#pressedAt ?? share];
    Object.assign(this.#mark.style, { left: `${100 * Math.min(from, share)}%`, width: `${100 * Math.abs(share - from)}%` });
    const cells = (name, point, value, unit) => {
      if (!point) return [name, "–", "–"];
      const place = [origin === null && (point.place ?? point.x), point.time].filter((part) => part || part === 0).join(" · ");
      return [name, `${value ?? "no value"} ${value === null ? "" : unit}`, place];
    };
    const rows = traces.map(({ name, unit, points, heldUntil = null }, at) => {
      const point = heldUntil !== null && x > Math.max(heldUntil, points.at(-1)?.x) ? null : nearest(points, x, heldUntil !== null);
      const { colour, dashed } = this.#colourOf(at);
      const swatch = h("span.swatch", { style: `border-color: ${colour}; border-top-style: ${dashed ? "dashed" : "solid"}` });
      return cells([swatch, name], point, point?.value, unit);
    });
    const column = image && (nearest(image.columns, x, true) ?? image.columns[0]);
    if (column) {
      const index = Math.min(Math.floor(height * column.values.length), column.values.length - 1);
      rows.push(cells(`index ${index}`, column, column.values[index], image.unit));
    }
    show(this.#readout, rows.length > 0 && table(["~Trace", "Value", origin === null ? `At ${xName}` : "At"], rows));
  }
}

customElements.define("trace-chart", Chart);

/** Shows a reading's value, and nothing while it has none. `onzoom` gets a range, or null for the whole. */
export const chart = (reading, onzoom) => h(`trace-chart.chart.${reading.old ? "old" : ""}`, { onzoom, drawn: reading.value });
