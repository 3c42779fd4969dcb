// Paints traces and images on a canvas. Each trace is painted from its own samples, so none is moved to another's time.

const [red, green, blue] = [
  [68, 59, 33, 94, 253],
  [1, 82, 145, 201, 231],
  [84, 139, 140, 98, 37],
];

/** Returns the least and the greatest of some values that are finite. */
export function extremes(values) {
  let [least, greatest] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [least, greatest] = [Math.min(least, value), Math.max(greatest, value)];
  }
  return [least, greatest];
}

export const numberOf = (value) => (value === null ? Number.NaN : Number(value));

/** Returns a canvas with a pixel for each value, from dark blue for the least to yellow. What is no number stays clear. */
export function imageOf(values, width, [least, greatest]) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height: Math.ceil(values.length / width) });
  const image = new ImageData(canvas.width, canvas.height);
  values.forEach((value, at) => {
    if (!Number.isFinite(value)) return;
    const place = (greatest > least ? (value - least) / (greatest - least) : 0) * 3.999;
    const stop = Math.floor(place);
    const mix = (stops) => stops[stop] + (stops[stop + 1] - stops[stop]) * (place - stop);
    image.data.set([mix(red), mix(green), mix(blue), 255], 4 * at);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** `place` has the functions x and y, which give pixels, and `width`, which is that of the plot. */
export function paintTrace(context, { points, heldUntil = null, dotted }, place) {
  const [line, dots] = [new Path2D(), new Path2D()];
  const isHeld = heldUntil !== null;
  const joins = (one, next) => !dotted && one && next && Number.isFinite(one.y + next.y) && !next.afterHole;
  const isSparse = points.length < place.width / 12;
  points.forEach((point, at) => {
    if (!Number.isFinite(point.y)) return;
    const [x, y, before, next] = [place.x(point.x), place.y(point.y), points[at - 1], points[at + 1]];
    if (joins(before, point)) line.lineTo(x, y);
    else line.moveTo(x, y);
    if (isHeld) line.lineTo(place.x(next?.x ?? Math.max(heldUntil, point.x)), y);
    // A short run between two holes would be too small to see as a line.
    if (!point.held && (isSparse || (!isHeld && !(joins(before, point) && joins(point, next))))) {
      const radius = context.lineWidth * (isSparse || dotted ? 2 : 1);
      dots.moveTo(x + radius, y);
      dots.arc(x, y, radius, 0, 2 * Math.PI);
    }
  });
  context.stroke(line);
  context.fill(dots);
}

/** Each column is an array that stands from its x until its `until`. */
export function paintColumns(context, { columns, shades }, place) {
  context.imageSmoothingEnabled = false;
  for (const { x, until, numbers } of columns.filter((column) => column.numbers.length)) {
    const [left, top] = [Math.floor(place.x(x)), place.y(numbers.length - 0.5)];
    context.drawImage(
      imageOf(numbers.toReversed(), 1, shades),
      left,
      top,
      Math.max(Math.ceil(place.x(until)) - left, 1),
      place.y(-0.5) - top,
    );
  }
}
