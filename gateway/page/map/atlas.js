// The map: what is in view, and the drawings on it. `gestures.js` moves it.

import { prepare, roundUp } from "../chart.js";
import { button, el, show } from "../dom.js";
import { Gestures } from "./gestures.js";
import { drawLabels, drawNames } from "./marks.js";
import { metresPerUnit, middleOf, overlap, unproject } from "./projection.js";
import { Streets } from "./streets.js";

/** @import { Box, Drawing, Point, Writing } from "../types" */

/** In pixels to a unit of the map. The least shows the world, and the greatest a house. */
const LEAST_SCALE = 0.00001;
const GREATEST_SCALE = 4;
/** A view that frames little still shows this many units around it. */
const FRAME_MARGIN = 2600;
const MOST_TIP_LINES = 9;

export class Atlas {
  /** From the lowest up. @type {() => Drawing[]} */
  drawings = () => [];
  /** What the view frames until the user moves it. @type {() => Box | null} */
  extent = () => null;
  /** What is said while there is nothing to frame. */
  note = el("p", { class: "note" }, "Waiting for the cluster…");
  scale = LEAST_SCALE;
  /** @type {Point} */
  #centre = [0, 0];
  #isMoved = false;
  #isDirty = false;
  #streets = new Streets(this);
  #tip = el("div", { class: "tip", hidden: true });
  #ruler = el("span", { class: "ruler" });

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const help = "Map. Arrow keys pan, plus and minus zoom, and 0 shows all.";
    this.canvas = el("canvas", { tabindex: "0", role: "application", "aria-label": help });
    this.tools = el(
      "div",
      { class: "tools" },
      button("Fit", () => this.refit()),
      button("−", () => this.zoom(1 / 1.5), { "aria-label": "Zoom out" }),
      button("+", () => this.zoom(1.5), { "aria-label": "Zoom in" }),
    );
    const { tiles, credit } = this.#streets;
    const parts = [tiles, this.canvas, this.note, this.tools, this.#ruler, credit, this.#tip];
    this.element = el("div", { class: "atlas" }, ...parts);
    this.gestures = new Gestures(this);
    const sizes = new ResizeObserver(() => this.redraw());
    sizes.observe(this.canvas);
    signal.addEventListener("abort", () => sizes.disconnect());
  }

  /** The middle of the canvas, in pixels. @type {Point} */
  middle = [0, 0];

  /** @param {Point} place @returns {Point} */
  toScreen([east, south]) {
    return [
      this.middle[0] + (east - this.#centre[0]) * this.scale,
      this.middle[1] + (south - this.#centre[1]) * this.scale,
    ];
  }

  /** @param {Point} pixels @returns {Point} */
  toPlace([x, y]) {
    const [left, top] = this.toScreen([0, 0]);
    return [(x - left) / this.scale, (y - top) / this.scale];
  }

  /** What is in view. @param {number} screens how many times as much in each direction @returns {Box} */
  view(screens = 1) {
    const [across, down] = this.middle.map((pixels) => (screens * pixels) / this.scale);
    const [east, south] = this.#centre;
    return [east - across, south - down, east + across, south + down];
  }

  /** @param {Box} box */
  shows(box) {
    return overlap(box, this.view(1.05));
  }

  /** How many pixels this many metres are, in the middle of the view. @param {number} metres */
  pixels(metres) {
    return (metres / metresPerUnit(this.#centre)) * this.scale;
  }

  /** Whether it shows some place. Before that it has only its note. */
  get isPlaced() {
    return this.note.hidden === true;
  }

  /** However often it is asked, it draws once a frame. */
  redraw() {
    if (!this.#isDirty) requestAnimationFrame(() => this.#draw());
    this.#isDirty = true;
  }

  #draw() {
    this.#isDirty = false;
    const { pen, width, height } = prepare(this.canvas);
    this.middle = [width / 2, height / 2];
    const extent = this.#isMoved ? null : this.extent();
    this.note.hidden = this.#isMoved || extent !== null;
    this.#ruler.hidden = !this.isPlaced;
    if (extent && width) this.#fit(extent);
    this.#streets.update();
    if (!this.isPlaced || !width) return;
    /** @type {Writing} */
    const writing = { labels: [], names: [] };
    for (const drawing of this.drawings()) drawing.draw(pen, writing);
    drawNames(pen, writing);
    drawLabels(pen, writing.labels);
    const metres = roundUp(50 / this.pixels(1));
    this.#ruler.textContent = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
    this.#ruler.style.width = `${this.pixels(metres)}px`;
    this.showTip();
  }

  /** A small change is not worth the jitter. @param {Box} box */
  #fit(box) {
    const spans = [box[2] - box[0], box[3] - box[1]];
    const scale = Math.min(...spans.map((span, axis) => (1.6 * this.middle[axis]) / (span + FRAME_MARGIN)));
    const centre = middleOf(box);
    const shift = Math.hypot(centre[0] - this.#centre[0], centre[1] - this.#centre[1]) * scale;
    if (shift < this.middle[1] / 3 && Math.abs(Math.log(scale / this.scale)) < 0.3) return;
    this.#centre = centre;
    this.scale = scale;
  }

  /** @param {Point} place */
  centreOn(place) {
    this.#centre = place;
    this.hold();
    this.canvas.scrollIntoView({ block: "nearest" });
  }

  /** Keeps the view where it is, whatever comes. */
  hold() {
    this.#isMoved = this.isPlaced;
    this.redraw();
  }

  refit() {
    this.#isMoved = false;
    this.scale = LEAST_SCALE;
    this.redraw();
  }

  /** @param {Point} pixels */
  pan([x, y]) {
    this.#centre = [this.#centre[0] - x / this.scale, this.#centre[1] - y / this.scale];
    this.hold();
  }

  /** @param {number} factor @param {Point} fixed the pixel that keeps its place */
  zoom(factor, fixed = this.middle) {
    const place = this.toPlace(fixed);
    this.scale = Math.min(GREATEST_SCALE, Math.max(LEAST_SCALE, this.scale * factor));
    const [x, y] = this.toScreen(place);
    this.pan([fixed[0] - x, fixed[1] - y]);
  }

  /** Shows the figures of what is under the pointer. */
  showTip() {
    const point = this.gestures.resting;
    this.#tip.hidden = true;
    if (!point || !this.isPlaced) return;
    const place = this.toPlace(point);
    const explained = this.drawings().flatMap((drawing) => drawing.explain(place).toReversed());
    if (!explained.length) return;
    const degrees = unproject(place).map((value) => value.toFixed(4));
    const lines = [...explained.reverse().slice(0, MOST_TIP_LINES), degrees.reverse().join(", ")];
    show(this.#tip, ...lines.map((line) => el("div", {}, line)));
    this.#tip.hidden = false;
    const left = Math.max(0, Math.min(point[0] + 14, this.canvas.clientWidth - this.#tip.offsetWidth - 4));
    const top = point[1] + (point[1] > this.middle[1] ? -14 - this.#tip.offsetHeight : 18);
    Object.assign(this.#tip.style, { left: `${left}px`, top: `${top}px` });
  }
}
