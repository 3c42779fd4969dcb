// Finds where samples are missing from a trace, by how far apart their neighbours are.

const neighbours = 4;

function isHole(points, at, stretch) {
  const interval = (before) => points[before + 1].x - points[before].x;
  // Samples that were thinned lie up to two stretches apart with nothing missing.
  if (interval(at) <= 2 * stretch) return false;
  const nearby = [];
  for (let other = Math.max(at - neighbours, 0); other <= at + neighbours && other + 1 < points.length; other++) {
    if (other !== at && interval(other) > 0) nearby.push(interval(other));
  }
  if (!nearby.length) return true; // two samples alone cannot show that nothing is missing between them
  nearby.sort((one, other) => one - other);
  const usual = nearby[(nearby.length - 1) >> 1];
  const isRegular = nearby.length >= neighbours && nearby[Math.floor(nearby.length * 0.75) - 1] <= 1.1 * nearby[0];
  return interval(at) > (isRegular ? 1.5 : usual <= stretch ? 3 : 10) * usual;
}

/** Sets `afterHole` on each point that no line may lead to. */
export function markHoles(points, stretch) {
  for (let at = 0; at + 1 < points.length; at++) points[at + 1].afterHole = isHole(points, at, stretch);
}
