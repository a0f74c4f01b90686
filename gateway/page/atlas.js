// A map that is drawn by trips alone. Places are metres east and south of the centre of cell 1.1.

import { get } from "./api.js";
import { prepare, roundUp } from "./chart.js";
import { button, el, show } from "./dom.js";
import { count } from "./format.js";

/** @import { ActiveCell, Activity } from "./types" */
/** @typedef {[number, number]} Point */
/** @typedef {[west: number, north: number, east: number, south: number]} Box */

/** In pixels to a metre. */
const [LEAST_SCALE, GREATEST_SCALE] = [0.0002, 0.5];
/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Atlas {
  /** @type {Activity | null} */
  activity = null;
  /** `heat` runs from 0 to 1. @type {(cell: ActiveCell, heat: number) => string} */
  colour = (_, heat) => `hsl(${216 - 22 * heat} ${48 + 14 * heat}% ${15 + 36 * heat ** 1.7}%)`;
  /** @type {(pen: CanvasRenderingContext2D) => void} */
  overlay = () => {};
  /** More lines for the tip at a place. @type {(place: Point, cell: ActiveCell | undefined) => string[]} */
  explain = () => [];
  /** @type {((box: Box) => void) | null} */
  #onSelect;
  /** @type {Point} */
  #centre = [0, 0];
  scale = 0.01;
  /** The share of trips on each side that need not fit in. */
  outskirts = 0.04;
  /** Until the user moves it, the view follows the trips. */
  #isMoved = false;
  #isDirty = false;
  /** @type {string | undefined} */
  #stream;
  /** @type {Box | null} */
  #selection = null;
  /** @type {Map<number, Point>} */
  #pointers = new Map();
  /** @type {Point | null} */
  #hover = null;
  /** @type {Map<string, ActiveCell>} */
  #cells = new Map();
  #tip = el("div", { class: "tip", hidden: true });
  #note = el("p", { class: "note" }, "Waiting for the cluster…");
  #ruler = el("span", { class: "ruler" });
  #selectButton = button("Select an area", () => this.#setSelecting(!this.#isSelecting()), {
    "aria-pressed": "false",
    disabled: true,
  });

  /** @param {AbortSignal} signal @param {((box: Box) => void) | null} onSelect */
  constructor(signal, onSelect) {
    this.#onSelect = onSelect;
    const help = `Map. Arrow keys pan, plus and minus zoom, and 0 shows all.${onSelect ? " Enter selects the middle." : ""}`;
    this.canvas = el("canvas", { tabindex: "0", role: "application", "aria-label": help });
    const tools = el(
      "div",
      { class: "tools" },
      onSelect && this.#selectButton,
      button("Fit", () => this.#refit()),
      button("−", () => this.#zoom(1 / 1.5), { "aria-label": "Zoom out" }),
      button("+", () => this.#zoom(1.5), { "aria-label": "Zoom in" }),
    );
    this.element = el("div", { class: "atlas" }, this.canvas, this.#note, tools, this.#ruler, this.#tip);
    this.#listen();
    const sizes = new ResizeObserver(() => this.redraw());
    sizes.observe(this.canvas);
    signal.addEventListener("abort", () => sizes.disconnect());
  }

  /** Gets a stream's latest trips. @param {string | undefined} stream */
  async load(stream) {
    /** @type {Activity | null} */
    const activity = stream ? await get("page/activity", { stream }) : null;
    // Another stream may be of another city.
    if (stream !== this.#stream) this.#refit();
    this.#stream = stream;
    this.activity = activity;
    this.#cells = new Map(activity?.cells.map((cell) => [`${cell[0]}.${cell[1]}`, cell]));
    if (activity && !activity.geometry)
      show(this.#note, "These trips have zones and no coordinates, so there is no map.");
    else if (this.#cells.size) show(this.#note);
    else
      show(
        this.#note,
        "No trips yet. They draw the map as they come:",
        el("code", {}, "gridtide generate trips | gridtide send --speed 600"),
      );
    this.#selectButton.disabled = !this.#cells.size;
    this.redraw();
  }

  /** @param {Point} place @returns {Point} */
  toScreen([east, south]) {
    const { clientWidth, clientHeight } = this.canvas;
    return [
      clientWidth / 2 + (east - this.#centre[0]) * this.scale,
      clientHeight / 2 + (south - this.#centre[1]) * this.scale,
    ];
  }

  /** @param {Point} point @returns {Point} */
  #toPlace([x, y]) {
    const [left, top] = this.toScreen([0, 0]);
    return [(x - left) / this.scale, (y - top) / this.scale];
  }

  /** However often it is asked, it draws once a frame. */
  redraw() {
    if (!this.#isDirty) requestAnimationFrame(() => this.#draw());
    this.#isDirty = true;
  }

  #draw() {
    this.#isDirty = false;
    const [{ pen, width, height }, metres] = [prepare(this.canvas), this.activity?.geometry?.metres];
    this.#ruler.hidden = !this.#cells.size;
    if (!metres || !this.#cells.size || !width) return;
    if (!this.#isMoved) this.#fit(metres);
    const cells = [...this.#cells.values()];
    const busiest = Math.log1p(cells.reduce((most, cell) => Math.max(most, cell[2]), 1));
    const [size, [left, top]] = [metres * this.scale, this.toScreen([-1.5 * metres, -1.5 * metres])];
    const side = size > 7 ? size - 1 : Math.max(size, 1);
    for (const cell of cells) {
      const [x, y] = [left + cell[0] * size, top + cell[1] * size];
      if (x < -size || y < -size || x > width || y > height) continue;
      pen.fillStyle = this.colour(cell, Math.log1p(cell[2]) / busiest);
      pen.fillRect(x, y, side, side);
    }
    this.overlay(pen);
    if (this.#selection) this.outline(pen, this.#selection, "#fff");
    const length = roundUp(50 / this.scale);
    this.#ruler.textContent = length < 1000 ? `${length} m` : `${length / 1000} km`;
    this.#ruler.style.width = `${length * this.scale}px`;
    this.#showTip();
  }

  /** @param {CanvasRenderingContext2D} pen @param {Box} box @param {string} colour */
  outline(pen, box, colour) {
    const [[x, y], [right, bottom]] = [this.toScreen([box[0], box[1]]), this.toScreen([box[2], box[3]])];
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 }).setLineDash([6, 4]);
    pen.strokeRect(x, y, right - x, bottom - y);
    pen.setLineDash([]);
  }

  /** Frames all but the outermost trips. A small change is not worth the jitter. @param {number} metres */
  #fit(metres) {
    const cells = [...this.#cells.values()];
    const total = cells.reduce((sum, cell) => sum + cell[2], 0);
    const [[west, east], [north, south]] = [0, 1].map((axis) => {
      const sorted = cells.toSorted((a, b) => a[axis] - b[axis]);
      return [this.outskirts, 1 - this.outskirts].map((share) => {
        let left = share * total;
        const edge = sorted.find((cell) => {
          left -= cell[2];
          return left <= 0;
        });
        return ((edge ?? sorted[0])[axis] - 1) * metres;
      });
    });
    const { clientWidth, clientHeight } = this.canvas;
    const scale = 0.8 * Math.min(clientWidth / (east - west + 8 * metres), clientHeight / (south - north + 8 * metres));
    /** @type {Point} */
    const centre = [(west + east) / 2, (north + south) / 2];
    const shift = Math.hypot(centre[0] - this.#centre[0], centre[1] - this.#centre[1]) * scale;
    if (shift < clientHeight / 6 && Math.abs(Math.log(scale / this.scale)) < 0.3) return;
    [this.#centre, this.scale] = [centre, scale];
  }

  /** @param {Point} place */
  centreOn(place) {
    [this.#centre, this.#isMoved] = [place, true];
    this.canvas.scrollIntoView({ block: "nearest" });
    this.redraw();
  }

  #refit() {
    [this.#isMoved, this.scale] = [false, LEAST_SCALE];
    this.redraw();
  }

  /** @returns {Point} */
  #middle() {
    return [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
  }

  /** @param {Point} pixels */
  #pan([x, y]) {
    [this.#centre, this.#isMoved] = [[this.#centre[0] - x / this.scale, this.#centre[1] - y / this.scale], true];
    this.redraw();
  }

  /** @param {number} factor @param {Point} fixed */
  #zoom(factor, fixed = this.#middle()) {
    const place = this.#toPlace(fixed);
    this.scale = Math.min(GREATEST_SCALE, Math.max(LEAST_SCALE, this.scale * factor));
    const [x, y] = this.toScreen(place);
    this.#pan([fixed[0] - x, fixed[1] - y]);
  }

  #showTip() {
    const [point, geometry] = [this.#pointers.size ? null : this.#hover, this.activity?.geometry];
    this.#tip.hidden = true;
    if (!point || !geometry) return;
    const place = this.#toPlace(point);
    const [x, y] = place.map((metres) => Math.round(metres / geometry.metres) + 1);
    const cell = this.#cells.get(`${x}.${y}`);
    const degrees = [y, x].map((index, axis) => (geometry.origin[axis] + (index - 1) * geometry.step[axis]).toFixed(4));
    const own = cell ? [`Cell ${x}.${y} · recent pickups and dropoffs: ${count(cell[2])}`, degrees.join(", ")] : [];
    const lines = [...this.explain(place, cell), ...own];
    if (!lines.length) return;
    show(this.#tip, ...lines.map((line) => el("div", {}, line)));
    this.#tip.hidden = false;
    const left = Math.max(0, Math.min(point[0] + 14, this.canvas.clientWidth - this.#tip.offsetWidth - 4));
    const top = point[1] + (point[1] > this.#middle()[1] ? -14 - this.#tip.offsetHeight : 18);
    Object.assign(this.#tip.style, { left: `${left}px`, top: `${top}px` });
  }

  #isSelecting() {
    return this.#selectButton.ariaPressed === "true";
  }

  /** @param {boolean} isOn */
  #setSelecting(isOn) {
    this.#selectButton.ariaPressed = String(isOn);
    this.#selectButton.textContent = isOn ? "Drag, or press Enter" : "Select an area";
    this.canvas.classList.toggle("selecting", isOn);
    this.#selection = null;
    if (isOn) this.canvas.focus();
    this.redraw();
  }

  /** @param {Box} box with its corners in any order */
  #select([a, b, c, d]) {
    this.#setSelecting(false);
    if (this.#cells.size) this.#onSelect?.([Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)]);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    /** @type {Point} */
    const point = [event.offsetX, event.offsetY];
    const before = this.#pointers.get(event.pointerId);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    this.#hover = point;
    if (!before) return this.#showTip();
    this.#pointers.set(event.pointerId, point);
    if (this.#selection) {
      this.#selection = [this.#selection[0], this.#selection[1], ...this.#toPlace(point)];
      this.redraw();
    } else if (other) {
      const [now, then] = [point, before].map(([x, y]) => Math.max(1, Math.hypot(x - other[0], y - other[1])));
      this.#zoom(now / then, other);
    } else this.#pan([point[0] - before[0], point[1] - before[1]]);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const [arrow, [x, y]] = [ARROWS[event.key], this.#middle()];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (arrow) this.#pan([arrow[0] * 40, arrow[1] * 40]);
    else if (event.key === "+" || event.key === "=") this.#zoom(1.5);
    else if (event.key === "-") this.#zoom(1 / 1.5);
    else if (event.key === "0") this.#refit();
    else if (event.key === "Escape") this.#setSelecting(false);
    else if (event.key === "Enter")
      this.#select([...this.#toPlace([x / 2, y / 2]), ...this.#toPlace([x * 1.5, y * 1.5])]);
    else return;
    // With no pointer, the figures are those of the middle.
    this.#hover = [x, y];
    event.preventDefault();
  }

  #listen() {
    const canvas = this.canvas;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#hover = [event.offsetX, event.offsetY];
      this.#pointers.set(event.pointerId, this.#hover);
      const place = this.#toPlace(this.#hover);
      if (this.#onSelect && (event.shiftKey || this.#isSelecting())) this.#selection = [...place, ...place];
    };
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      this.#pointers.delete(event.pointerId);
      if (this.#selection) this.#select(this.#selection);
      this.redraw();
    };
    canvas.onmouseleave = canvas.onblur = () => {
      this.#hover = null;
      this.#showTip();
    };
    canvas.onkeydown = (event) => this.#press(event);
    const wheel = (/** @type {WheelEvent} */ event) => {
      event.preventDefault();
      this.#zoom(Math.exp(-Math.max(-150, Math.min(150, event.deltaY * (event.deltaMode ? 30 : 1))) / 400), [
        event.offsetX,
        event.offsetY,
      ]);
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
  }
}
