// One figure of the status over the last minutes.

import { card, el } from "./dom.js";
import { HISTORY_MS, known } from "./status.js";

/** The least of 1, 2, 5, 10… that is no less. @param {number} value */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/** Gives a canvas the screen's resolution and clears it. Sizes are then in CSS pixels. @param {HTMLCanvasElement} canvas */
export function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return { pen, width, height };
}

/**
 * @param {string} title @param {"events" | "lag" | "delay"} figure @param {(value: number) => string} format
 * @param {string} colour
 */
export function chart(title, figure, format, colour) {
  const [canvas, latest] = [el("canvas", { class: "chart", role: "img" }), el("strong", { class: "figure" })];
  function draw() {
    const { pen, width, height } = prepare(canvas);
    const values = known.history.map((sample) => sample[figure]);
    const [peak, last, now] = [Math.max(0, ...values.map(Number)), values.at(-1), known.history.at(-1)?.at ?? 0];
    const [top, left, bottom] = [roundUp(peak), 48, height - 20];
    const span = Math.max(30_000, Math.ceil((now - (known.history.at(0)?.at ?? now)) / 30_000) * 30_000);
    const y = (/** @type {number} */ value) => bottom - (value / top) * (bottom - 8);
    latest.textContent = typeof last === "number" ? format(last) : "–";
    canvas.ariaLabel = `${title}: at most ${format(peak)} in the last ${HISTORY_MS / 60_000} minutes`;
    Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
    for (const value of top % 2 === 0 ? [0, top / 2, top] : [0, top]) {
      pen.fillStyle = "#24364a";
      pen.fillRect(left, Math.round(y(value)), width, 1);
      pen.fillStyle = "#8fa3b8";
      pen.fillText(format(value), left - 6, y(value));
    }
    pen.fillText("now", width, height - 6);
    pen.textAlign = "left";
    pen.fillText(`${span / 1000} s ago`, left, height - 6);
    Object.assign(pen, { strokeStyle: colour, lineWidth: 2, lineJoin: "round", lineCap: "round" });
    pen.beginPath();
    known.history.forEach(({ at }, index) => {
      const [value, x] = [values[index], width - 2 - ((now - at) / span) * (width - left - 2)];
      if (value === null) return;
      // Where nothing is known, the line breaks.
      if (typeof values[index - 1] !== "number" || at - known.history[index - 1].at > 5000)
        pen.moveTo(x - 0.1, y(value));
      pen.lineTo(x, y(value));
    });
    pen.stroke();
  }
  return { element: card(title, [latest], canvas), draw };
}
