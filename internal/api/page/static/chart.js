// Draws traces with uPlot. A trace has a name, a unit, and points as [x, y] in order.

const style = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
const short = (value) =>
  value !== 0 && (Math.abs(value) >= 1e6 || Math.abs(value) < 1e-4)
    ? Number(value.toPrecision(7)).toExponential()
    : String(Number(value.toPrecision(10)));

/** Text is drawn as steps between its distinct values. */
function asColumns(points, words) {
  const kept = points.filter(([x], at) => x !== points[at + 1]?.[0]);
  const number = (y) => {
    if (typeof y !== "string") return y === null || y === undefined ? null : Number(y);
    if (!words) return null; // NaN and the infinities
    return words.includes(y) ? words.indexOf(y) : words.push(y) - 1;
  };
  return [kept.map(([x]) => x), kept.map(([, y]) => number(y))];
}

export class Chart {
  constructor(parent, onZoom) {
    Object.assign(this, { parent, onZoom });
    const redraw = () => (parent.isConnected ? this.drawn && this.draw(this.drawn, true) : this.plot?.destroy());
    new ResizeObserver(() => (this.plot?.width !== parent.clientWidth || !parent.isConnected) && redraw()).observe(parent);
    matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
  }

  draw(drawn, afresh) {
    const { traces, range, label, text } = drawn;
    const shape = JSON.stringify([traces.map(({ name, unit }) => [name, unit]), label]);
    this.words = text ? [] : null;
    const columns = traces.map(({ points }) => asColumns(points, this.words));
    const data = columns.length ? uPlot.join(columns) : [[]];
    this.drawn = drawn;
    if (afresh || shape !== this.shape) {
      this.plot?.destroy();
      [this.shape, this.plot] = [shape, new uPlot(this.options(), data, this.parent)];
      this.plot.over.ondblclick = () => this.onZoom(null);
    }
    this.plot.setData(data);
    if (range) this.plot.setScale("x", { min: range[0], max: range[1] });
  }

  options() {
    const { traces, label, stepped, text } = this.drawn;
    const colours = style("--traces").split(/\s+/);
    const look = {
      stroke: style("--muted"),
      grid: { stroke: style("--line"), width: 1 },
      ticks: { show: false },
      labelFont: "12px system-ui",
    };
    const showX = (x, step) => (this.drawn.showX ?? short)(x, step);
    const showY = (y) => (this.words ? (this.words[y] ?? "") : short(y));
    const widest = (_, values) => 14 + 7 * Math.min(Math.max(3, ...(values ?? []).map((value) => value.length)), 20);
    const units = [...new Set(traces.map(({ unit }) => unit))];
    const zoom = (plot) => {
      const { left, width } = plot.select;
      plot.setSelect({ width: 0, height: 0 }, false);
      if (width > 2) this.onZoom([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
    };
    return {
      width: this.parent.clientWidth,
      height: Math.max(Math.min(innerHeight - 400, 560), 340),
      scales: { x: { time: false } },
      cursor: { drag: { setScale: false } },
      hooks: { setSelect: [zoom] },
      axes: [
        { ...look, label, space: 90, values: (_, ticks) => ticks.map((x) => showX(x, ticks[1] - ticks[0])) },
        ...units.map((unit, at) => ({
          ...look,
          scale: `y ${unit}`,
          label: unit || undefined,
          side: at % 2 ? 1 : 3,
          grid: { ...look.grid, show: at === 0 },
          size: widest,
          values: (_, ticks) => ticks.map(showY),
        })),
      ],
      series: [
        { label, value: (_, x) => (x === null ? "–" : showX(x, 1e-9)) },
        ...traces.map(({ name, unit }, at) => ({
          label: name,
          scale: `y ${unit}`,
          stroke: colours[at % colours.length],
          dash: at < colours.length ? [] : [6, 4],
          width: 1.25,
          points: { fill: colours[at % colours.length] },
          paths: stepped || text ? uPlot.paths.stepped({ align: 1 }) : undefined,
          value: (_, y) => (y === null || y === undefined ? "–" : `${showY(y)} ${unit}`),
        })),
      ],
    };
  }
}
