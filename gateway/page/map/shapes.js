// A GeoJSON geometry, projected once so that it is quick to draw and to point at.

import { middleOf, project } from "./projection.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Box, GeoJson, Point } from "../types" */

/** In pixels. */
const POINT_RADIUS = 4;
const REACH = 7;
/** It has no transform, so it tests paths in their own units. */
const tester = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** @param {Point[]} ring @returns {{area: number, centre: Point}} */
function measure(ring) {
  const [originX, originY] = ring[0];
  let [doubledArea, sumX, sumY] = [0, 0, 0];
  for (let index = 1; index < ring.length; index++) {
    const [x, y] = [ring[index - 1][0] - originX, ring[index - 1][1] - originY];
    const [nextX, nextY] = [ring[index][0] - originX, ring[index][1] - originY];
    const cross = x * nextY - nextX * y;
    doubledArea += cross;
    sumX += (x + nextX) * cross;
    sumY += (y + nextY) * cross;
  }
  if (!doubledArea) return { area: 0, centre: ring[0] };
  return {
    area: Math.abs(doubledArea) / 2,
    centre: [originX + sumX / (3 * doubledArea), originY + sumY / (3 * doubledArea)],
  };
}

export class Shape {
  /** @type {Point[]} */
  points = [];
  /** @type {Point[][]} */
  lines = [];
  /** @type {Point[][]} */
  rings = [];
  /** @type {Box} */
  box = [Infinity, Infinity, -Infinity, -Infinity];

  /** @param {GeoJson} geometry */
  constructor(geometry) {
    this.#add(geometry);
    // A canvas has only single precision, so the paths begin at the shape's own corner.
    this.ringPath = this.#path(this.rings);
    this.linePath = this.#path(this.lines);
    const largest = this.rings.map(measure).sort((one, other) => other.area - one.area)[0];
    /** Where its name goes. */
    this.centre = largest?.centre ?? middleOf(this.box);
    /** About how wide it is there. */
    this.width = Math.sqrt(largest?.area ?? 0);
  }

  /** @param {GeoJson} geometry */
  #add({ type, coordinates, geometries }) {
    const placed = (/** @type {number[][]} */ positions) => positions.map((position) => this.#place(position));
    const parts = type.startsWith("Multi") ? coordinates : [coordinates];
    if (geometries) for (const part of geometries) this.#add(part);
    else if (type.endsWith("Point")) this.points = this.points.concat(placed(parts));
    else if (type.endsWith("LineString")) this.lines = this.lines.concat(parts.map(placed));
    else this.rings = this.rings.concat(parts.flat().map(placed)).filter((ring) => ring.length > 0);
  }

  /** Projects a position, and widens the box for it. @param {number[]} position */
  #place(position) {
    const [x, y] = project(position);
    const [west, north, east, south] = this.box;
    this.box = [Math.min(west, x), Math.min(north, y), Math.max(east, x), Math.max(south, y)];
    return /** @type {Point} */ ([x, y]);
  }

  /** @param {Point[][]} lines */
  #path(lines) {
    const path = new Path2D();
    const [west, north] = this.box;
    for (const line of lines.filter((line) => line.length > 0)) {
      path.moveTo(line[0][0] - west, line[0][1] - north);
      for (const [x, y] of line) path.lineTo(x - west, y - north);
    }
    return path;
  }

  /**
   * @param {CanvasRenderingContext2D} pen @param {Atlas} atlas
   * @param {{fill?: string, stroke: string, width: number}} style
   */
  draw(pen, atlas, { fill = "transparent", stroke, width }) {
    if (!atlas.shows(this.box)) return;
    const [west, north, east, south] = this.box;
    const isSpeck = Math.max(east - west, south - north) * atlas.scale < 3;
    if (isSpeck && !this.points.length) {
      const [x, y] = atlas.toScreen(this.centre);
      Object.assign(pen, { fillStyle: stroke }).fillRect(x - 1.5, y - 1.5, 3, 3);
      return;
    }
    pen.save();
    pen.translate(...atlas.toScreen([west, north]));
    pen.scale(atlas.scale, atlas.scale);
    Object.assign(pen, { fillStyle: fill, strokeStyle: stroke, lineWidth: width / atlas.scale, lineJoin: "round" });
    pen.fill(this.ringPath, "evenodd");
    pen.stroke(this.ringPath);
    pen.stroke(this.linePath);
    pen.restore();
    for (const point of this.points) {
      const disc = new Path2D();
      disc.arc(...atlas.toScreen(point), POINT_RADIUS + width / 2, 0, 2 * Math.PI);
      Object.assign(pen, { fillStyle: stroke, strokeStyle: "#07111c", lineWidth: 1.5 }).fill(disc);
      pen.stroke(disc);
    }
  }

  /** Whether a pointer at `place` is on it. @param {Point} place @param {number} scale */
  isAt([x, y], scale) {
    const reach = REACH / scale;
    const [west, north, east, south] = this.box;
    if (x < west - reach || x > east + reach || y < north - reach || y > south + reach) return false;
    const ends = this.lines.flatMap((line) => [line[0], line[line.length - 1]]);
    const isNear = (/** @type {Point} */ point) => Math.hypot(point[0] - x, point[1] - y) <= reach;
    return (
      [...this.points, ...ends].some(isNear) || tester.isPointInPath(this.ringPath, x - west, y - north, "evenodd")
    );
  }
}
