// Web Mercator, which tile servers use. A place is metres of the equator east and south of where it meets Greenwich.

/** @import { Box, Point } from "../types" */

const RADIUS = 6378137;
const RADIANS = Math.PI / 180;
/** The map is a square, which ends short of the poles. */
const LAST_LATITUDE = 85.0511;
export const WORLD_SIDE = 2 * Math.PI * RADIUS;

/** @param {number[]} degrees a longitude and a latitude @returns {Point} */
export function project([longitude, latitude]) {
  const shown = Math.max(-LAST_LATITUDE, Math.min(LAST_LATITUDE, latitude));
  return [RADIUS * longitude * RADIANS, -RADIUS * Math.asinh(Math.tan(shown * RADIANS))];
}

/** @param {number[]} place @returns {Point} its longitude and latitude */
export function unproject([east, south]) {
  return [east / RADIUS / RADIANS, Math.atan(Math.sinh(-south / RADIUS)) / RADIANS];
}

/** @param {number[]} degrees west, south, east and north, as GeoJSON has them @returns {Box} */
export function projectBounds([west, south, east, north]) {
  return [...project([west, north]), ...project([east, south])];
}

/** @param {Box} box @returns {number[]} degrees west, south, east and north */
export function unprojectBox([west, north, east, south]) {
  return [...unproject([west, south]), ...unproject([east, north])];
}

/** How many metres of the ground a unit of the map is at a place. @param {Point} place */
export function metresPerUnit(place) {
  return Math.cos(unproject(place)[1] * RADIANS);
}

/** @param {Box} box @returns {Point} */
export function middleOf([west, north, east, south]) {
  return [(west + east) / 2, (north + south) / 2];
}

/** @param {Box} one @param {Box} other */
export function overlap(one, other) {
  return one[0] <= other[2] && other[0] <= one[2] && one[1] <= other[3] && other[1] <= one[3];
}

/**
 * The box around some boxes, without the outermost. A GPS fix at 0, 0 would otherwise show half the world.
 * @param {{box: Box, weight?: number}[]} items @param {number} outskirts the share on each side that is left out
 * @returns {Box | null}
 */
export function extentOf(items, outskirts) {
  if (items.length === 0) return null;
  const total = items.reduce((sum, { weight = 1 }) => sum + weight, 0);
  const edges = [0, 1, 2, 3].map((side) => {
    const outwards = side < 2 ? 1 : -1;
    const fromOutside = items.toSorted((one, other) => outwards * (one.box[side] - other.box[side]));
    let toLeaveOut = outskirts * total;
    for (const { box, weight = 1 } of fromOutside) {
      toLeaveOut -= weight;
      if (toLeaveOut < 0) return box[side];
    }
    return fromOutside[0].box[side];
  });
  return /** @type {Box} */ (edges);
}
