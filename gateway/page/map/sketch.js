// What the user draws on the map: a rectangle by dragging, or a fence corner by corner.

import { button } from "../dom.js";
import { drawDashed } from "./marks.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Box, Point } from "../types" */

/** In pixels. A tap so near the first or the last corner closes the fence. */
const CLOSING_REACH = 10;
const COLOUR = "#ffffff";

export class Sketch {
  /** @type {"idle" | "area" | "fence"} */
  #mode = "idle";
  /** Two opposite corners of the rectangle, or those of the fence. @type {Point[]} */
  #corners = [];
  #atlas;
  #onArea;
  #onFence;
  areaButton = button("", () => this.#enter(this.#mode === "area" ? "idle" : "area"));
  fenceButton = button("", () => (this.#mode === "fence" ? this.#closeFence() : this.#enter("fence")));

  /** @param {Atlas} atlas @param {(box: Box) => void} onArea @param {(corners: Point[]) => void} onFence */
  constructor(atlas, onArea, onFence) {
    this.#atlas = atlas;
    this.#onArea = onArea;
    this.#onFence = onFence;
    atlas.gestures.sketch = this;
    atlas.tools.prepend(this.areaButton, this.fenceButton);
    atlas.canvas.ariaLabel += " Enter selects the middle. Space adds a corner to a fence, and Enter closes it.";
    this.#enter("idle");
  }

  /** @param {"idle" | "area" | "fence"} mode */
  #enter(mode) {
    this.#mode = mode;
    this.#corners = [];
    this.#atlas.canvas.classList.toggle("selecting", mode !== "idle");
    if (mode !== "idle") {
      this.#atlas.canvas.focus();
      this.#atlas.hold();
    }
    this.#showState();
  }

  #showState() {
    const whileFencing = this.#corners.length < 3 ? "Tap its corners" : "Close the fence";
    this.areaButton.textContent = this.#mode === "area" ? "Drag, or press Enter" : "Select an area";
    this.fenceButton.textContent = this.#mode === "fence" ? whileFencing : "Draw a fence";
    this.areaButton.ariaPressed = String(this.#mode === "area");
    this.fenceButton.ariaPressed = String(this.#mode === "fence");
    this.#atlas.redraw();
  }

  get #isDragging() {
    return this.#mode === "area" && this.#corners.length > 0;
  }

  /** @param {Point} pixels @param {boolean} hasShift */
  beginDrag(pixels, hasShift) {
    if (hasShift && this.#mode === "idle" && !this.areaButton.hidden) this.#enter("area");
    if (this.#mode === "area") this.#corners = [this.#atlas.toPlace(pixels), this.#atlas.toPlace(pixels)];
  }

  /** Tells whether the drag is the sketch's. @param {Point} pixels */
  drag(pixels) {
    if (!this.#isDragging) return false;
    this.#corners[1] = this.#atlas.toPlace(pixels);
    this.#atlas.redraw();
    return true;
  }

  endDrag() {
    if (this.#isDragging) this.#select(this.#corners);
  }

  /** @param {Point[]} corners */
  #select([[x, y], [otherX, otherY]]) {
    this.#enter("idle");
    this.#onArea([Math.min(x, otherX), Math.min(y, otherY), Math.max(x, otherX), Math.max(y, otherY)]);
  }

  /** @param {Point} pixels */
  tap(pixels) {
    if (this.#mode !== "fence") return;
    const isHere = (/** @type {Point} */ corner) => {
      const [x, y] = this.#atlas.toScreen(corner);
      return Math.hypot(x - pixels[0], y - pixels[1]) <= CLOSING_REACH;
    };
    const isOnAnEnd = [...this.#corners.slice(0, 1), ...this.#corners.slice(-1)].some(isHere);
    if (!isOnAnEnd) this.#corners.push(this.#atlas.toPlace(pixels));
    else if (this.#corners.length >= 3) this.#closeFence();
    this.#showState();
  }

  /** With fewer than three corners, it is given up. */
  #closeFence() {
    const corners = this.#corners;
    this.#enter("idle");
    if (corners.length >= 3) this.#onFence(corners);
  }

  /** Tells whether the key means anything to a sketch. @param {string} key */
  press(key) {
    const [x, y] = this.#atlas.middle;
    const isFencing = this.#mode === "fence";
    if (key === "Escape") this.#enter("idle");
    else if (isFencing && key === "Enter") this.#closeFence();
    else if (isFencing && key === " ") this.tap([x, y]);
    else if (isFencing && key === "Backspace") this.#corners.pop();
    else if (key === "Enter" && !this.areaButton.hidden)
      this.#select([this.#atlas.toPlace([x / 2, y / 2]), this.#atlas.toPlace([x * 1.5, y * 1.5])]);
    else return false;
    this.#showState();
    return true;
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const corners = this.#corners.map((corner) => this.#atlas.toScreen(corner));
    const path = new Path2D();
    if (this.#isDragging) {
      const [[x, y], [otherX, otherY]] = corners;
      path.rect(x, y, otherX - x, otherY - y);
    } else if (this.#mode === "fence") {
      pen.fillStyle = COLOUR;
      for (const [x, y] of corners) {
        path.lineTo(x, y);
        pen.fillRect(x - 3, y - 3, 6, 6);
      }
      path.closePath();
      // The keyboard's corners go to the middle.
      const [x, y] = this.#atlas.middle;
      pen.fill(new Path2D(`M${x - 6} ${y - 0.5}h12v1h-12zM${x - 0.5} ${y - 6}v12h1v-12z`));
    }
    drawDashed(pen, path, COLOUR);
  }

  explain() {
    return [];
  }
}
