// Moves the map by mouse, touch and keyboard. A sketch that is under way gets each gesture first.

/** @import { Atlas } from "./atlas.js" */
/** @import { Sketch } from "./sketch.js" */
/** @import { Point } from "../types" */

/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
/** In pixels. A press that has moved no further is a tap. */
const TAP_SLACK = 6;
const ARROW_STEP = 40;

/** @param {MouseEvent} event @returns {Point} */
const pointOf = (event) => [event.offsetX, event.offsetY];

export class Gestures {
  /** @type {Sketch | null} */
  sketch = null;
  #atlas;
  /** Where each pointer that is down has last been. @type {Map<number, Point>} */
  #pointers = new Map();
  /** How far they have moved since the first went down. */
  #travel = 0;
  /** @type {Point | null} */
  #hover = null;

  /** @param {Atlas} atlas */
  constructor(atlas) {
    this.#atlas = atlas;
    const { canvas } = atlas;
    canvas.onpointerdown = (event) => this.#down(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#up(event);
    canvas.onmouseleave = canvas.onblur = () => {
      this.#hover = null;
      atlas.showTip();
    };
    canvas.onkeydown = (event) => this.#press(event);
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  /** Where the pointer is, unless it drags. */
  get resting() {
    return this.#pointers.size ? null : this.#hover;
  }

  /** @param {PointerEvent} event */
  #down(event) {
    this.#atlas.canvas.setPointerCapture(event.pointerId);
    this.#hover = pointOf(event);
    this.#travel = this.#pointers.size ? Infinity : 0;
    this.#pointers.set(event.pointerId, this.#hover);
    this.sketch?.beginDrag(this.#hover, event.shiftKey);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const point = pointOf(event);
    const before = this.#pointers.get(event.pointerId);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    this.#hover = point;
    if (!before) return this.#atlas.showTip();
    this.#pointers.set(event.pointerId, point);
    this.#travel += Math.hypot(point[0] - before[0], point[1] - before[1]);
    if (this.sketch?.drag(point)) return;
    if (!other) return this.#atlas.pan([point[0] - before[0], point[1] - before[1]]);
    const [now, then] = [point, before].map(([x, y]) => Math.max(1, Math.hypot(x - other[0], y - other[1])));
    this.#atlas.zoom(now / then, other);
  }

  /** @param {PointerEvent} event */
  #up(event) {
    this.#pointers.delete(event.pointerId);
    this.sketch?.endDrag();
    if (event.type === "pointerup" && this.#travel <= TAP_SLACK) this.sketch?.tap(pointOf(event));
    this.#atlas.redraw();
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.#atlas.zoom(Math.exp(-Math.max(-150, Math.min(150, pixels)) / 400), pointOf(event));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key];
    if (arrow) this.#atlas.pan([arrow[0] * ARROW_STEP, arrow[1] * ARROW_STEP]);
    else if (event.key === "+" || event.key === "=") this.#atlas.zoom(1.5);
    else if (event.key === "-") this.#atlas.zoom(1 / 1.5);
    else if (event.key === "0") this.#atlas.refit();
    else if (!this.sketch?.press(event.key)) return;
    // With no pointer, the figures are those of the middle.
    this.#hover = this.#atlas.middle;
    event.preventDefault();
  }
}
