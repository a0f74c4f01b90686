// Arcs, squares, ranks and names, in pixels.

/** @import { Label, Point, Writing } from "../types" */

const DARK = "#07111c";
/** The colour of the row under the pointer. */
export const STRESSED = "#ffffff";
const LABEL_RADIUS = 8;
const LINE_HEIGHT = 12;
const MOST_NAMES = 150;
const LONGEST_NAME = 44;
/** Labels at the edge keep this far from the sides, and clear of the tools above and the legend below. */
const MARGINS = [18, 60];

/** With a dark edge, so that it shows on any cell. @param {CanvasRenderingContext2D} pen @param {Path2D} shape @param {string} colour @param {number} width */
function trace(pen, shape, colour, width) {
  Object.assign(pen, { lineCap: "round", lineJoin: "round" });
  Object.assign(pen, { strokeStyle: `${DARK}b0`, lineWidth: width + 2.5 }).stroke(shape);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke(shape);
}

/** @param {CanvasRenderingContext2D} pen @param {Path2D} path @param {string} colour */
export function drawDashed(pen, path, colour) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 }).setLineDash([6, 4]);
  pen.stroke(path);
  pen.setLineDash([]);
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
  const order = (/** @type {Label} */ { rank, colour }) => (colour === STRESSED ? 0 : rank);
  for (const { at, rank, colour } of labels.toSorted((one, other) => order(one) - order(other))) {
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

/** A long name in two lines. @param {string} name */
function linesOf(name) {
  const text = name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME)}…` : name;
  const breaks = [...text.matchAll(/[ /]/g)].map(({ index }) => index + 1);
  const middle = breaks.sort((one, other) => Math.abs(one - text.length / 2) - Math.abs(other - text.length / 2))[0];
  return middle && text.length > 11 ? [text.slice(0, middle).trim(), text.slice(middle)] : [text];
}

/**
 * Writes the names that have room, the best ranks and the largest regions first. None covers another, or a rank.
 * @param {CanvasRenderingContext2D} pen @param {Writing} writing
 */
export function drawNames(pen, { names, labels }) {
  const taken = labels.map(({ at: [x, y] }) => ({ x, y, across: LABEL_RADIUS, down: LABEL_RADIUS }));
  const written = new Set();
  Object.assign(pen, { textAlign: "center", textBaseline: "middle", strokeStyle: `${DARK}d0`, lineWidth: 3 });
  const inOrder = names.toSorted((one, other) => one.rank - other.rank || (other.room ?? 0) - (one.room ?? 0));
  for (const { at, text, room, rank } of inOrder) {
    if (written.size >= MOST_NAMES) break;
    const identity = `${text} ${at.map((pixels) => Math.round(pixels / 40))}`;
    if (!text || written.has(identity) || (room ?? Infinity) < 2 * LINE_HEIGHT) continue;
    const lines = linesOf(text);
    const across = Math.max(...lines.map((line) => pen.measureText(line).width)) / 2 + 2;
    const down = (lines.length * LINE_HEIGHT) / 2 + 1;
    if (across > (room ?? Infinity)) continue;
    // A region's name stands in it if it can. That of a point stands under or over the point.
    const beside = down + LABEL_RADIUS + 1;
    const heights = [...(room === undefined ? [] : [at[1]]), at[1] + beside, at[1] - beside];
    const isFree = (/** @type {number} */ y) =>
      taken.every(
        (other) => Math.abs(other.x - at[0]) > other.across + across || Math.abs(other.y - y) > other.down + down,
      );
    const y = heights.slice(0, room === undefined || rank < Infinity ? 3 : 1).find(isFree);
    if (y === undefined) continue;
    taken.push({ x: at[0], y, across, down });
    written.add(identity);
    pen.fillStyle = rank < Infinity ? "#e3ebf4" : "#9fb2c6";
    for (const [index, line] of lines.entries()) {
      const lineY = y + (index - (lines.length - 1) / 2) * LINE_HEIGHT;
      pen.strokeText(line, at[0], lineY);
      pen.fillText(line, at[0], lineY);
    }
  }
}
