// Arcs, squares and rank labels, in pixels.

/** @import { Point } from "./atlas.js" */
/** @typedef {{at: Point, rank: number, colour: string}} Label */

const DARK = "#07111c";
const LABEL_RADIUS = 8;
/** Labels at the edge keep this far from the sides, and clear of the tools above and the legend below. */
const MARGINS = [18, 60];

/** With a dark edge, so that it shows on any cell. @param {CanvasRenderingContext2D} pen @param {Path2D} shape @param {string} colour @param {number} width */
function trace(pen, shape, colour, width) {
  Object.assign(pen, { lineCap: "round", lineJoin: "round" });
  Object.assign(pen, { strokeStyle: `${DARK}b0`, lineWidth: width + 2.5 }).stroke(shape);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke(shape);
}

/**
 * It bows to its left, so that a route and its reverse stay apart. One within a cell is a ring.
 * @param {CanvasRenderingContext2D} pen @param {Point[]} ends @param {number} cell the side of one
 * @param {string} colour @param {number} weight from 0 to 1
 * @returns {Point} the place of its label
 */
export function drawRoute(pen, [[x, y], [toX, toY]], cell, colour, weight) {
  const [length, width] = [Math.hypot(toX - x, toY - y), 1 + 1.5 * weight];
  if (!length) {
    const [ring, radius] = [new Path2D(), Math.max(0.36 * cell, 4)];
    ring.arc(x, y, radius, 0, 2 * Math.PI);
    trace(pen, ring, colour, width);
    return radius > LABEL_RADIUS + 2 ? [x, y] : [x - radius - LABEL_RADIUS, y];
  }
  const [outX, outY, bow] = [(toY - y) / length, (x - toX) / length, Math.min(length, 24 + 0.2 * length)];
  const [viaX, viaY] = [(x + toX) / 2 + outX * bow, (y + toY) / 2 + outY * bow];
  const [angle, barb] = [Math.atan2(toY - viaY, toX - viaX), Math.min(8, 2 + length / 4)];
  const barbs = [-0.5, 0.5].map(
    (turn) => `${toX - barb * Math.cos(angle + turn)} ${toY - barb * Math.sin(angle + turn)}`,
  );
  trace(
    pen,
    new Path2D(`M${x} ${y}Q${viaX} ${viaY} ${toX} ${toY}M${barbs[0]}L${toX} ${toY} ${barbs[1]}`),
    colour,
    width,
  );
  return [(x + toX) / 2 + outX * (bow / 2 + LABEL_RADIUS), (y + toY) / 2 + outY * (bow / 2 + LABEL_RADIUS)];
}

/**
 * @param {CanvasRenderingContext2D} pen @param {Point} centre @param {number} cell its side @param {string} colour
 * @returns {Point} the place of its label
 */
export function drawArea(pen, [x, y], cell, colour) {
  const [square, side] = [new Path2D(), Math.max(cell, 7)];
  square.rect(x - side / 2, y - side / 2, side, side);
  Object.assign(pen, { fillStyle: `${colour}60` }).fill(square);
  trace(pen, square, colour, 1.5);
  return [x + side / 2 + LABEL_RADIUS + 2, y];
}

/**
 * One that is out of view waits at the edge and points the way. One that would cover an earlier one is left out.
 * @param {CanvasRenderingContext2D} pen @param {Label[]} labels
 */
export function drawLabels(pen, labels) {
  const [taken, size] = [/** @type {Point[]} */ ([]), [pen.canvas.clientWidth, pen.canvas.clientHeight]];
  Object.assign(pen, { font: pen.font.replace("11px", "bold 10px"), textAlign: "center", textBaseline: "middle" });
  for (const { at, rank, colour } of labels) {
    const isInView = at.every((pixels, axis) => pixels >= LABEL_RADIUS && pixels <= size[axis] - LABEL_RADIUS);
    const atEdge = at.map((pixels, axis) => Math.max(MARGINS[axis], Math.min(size[axis] - MARGINS[axis], pixels)));
    const [x, y] = isInView ? at : atEdge;
    if (taken.some((other) => Math.hypot(other[0] - x, other[1] - y) < 1.6 * LABEL_RADIUS)) continue;
    taken.push([x, y]);
    const disc = new Path2D();
    disc.arc(x, y, LABEL_RADIUS, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: `${DARK}e0` }).fill(disc);
    Object.assign(pen, { fillStyle: colour }).fillText(`${rank}`, x, y + 0.5);
    if (isInView) continue;
    pen.save();
    pen.translate(x, y);
    pen.rotate(Math.atan2(at[1] - y, at[0] - x));
    pen.fill(new Path2D(`M${LABEL_RADIUS + 1} -4l6 4l-6 4z`));
    pen.restore();
  }
}
