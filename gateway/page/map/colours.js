// The colours of a column's values, and their legend.

import { el } from "../dom.js";
import { plain } from "../format.js";

/** @import { Plain } from "../types" */

/** From low to high. It grows lighter throughout, so it reads without seeing hues. */
const RAMP = [
  [94, 79, 196],
  [178, 72, 178],
  [240, 104, 110],
  [252, 170, 76],
  [250, 240, 130],
];
/** They differ also for the colour-blind. Further values share the last. */
const CATEGORIES = ["#6fd59a", "#ff8f85", "#56b4e9", "#f0e442", "#e27fb8", "#9a8cff", "#f5a623", "#dddddd"];
const NO_VALUE = "#8fa3b8";
const UNIFORM = "#5ad1e6";

/** By column, the values that have had a colour. A value so has one colour in all layers. @type {Map<string, string[]>} */
const categoriesOf = new Map();

/** @param {number} share from 0 to 1 */
function rampAt(share) {
  const position = share * (RAMP.length - 1);
  const index = Math.min(Math.floor(position), RAMP.length - 2);
  const mixed = RAMP[index].map((part, at) => Math.round(part + (RAMP[index + 1][at] - part) * (position - index)));
  return `#${mixed.map((part) => part.toString(16).padStart(2, "0")).join("")}`;
}

/** The page's policy allows no `style` attribute, so this sets the property. @param {string} background */
function swatch(background, className = "swatch") {
  const element = el("i", { class: className });
  element.style.background = background;
  return element;
}

export class Colours {
  /** The column. Empty for one colour for all. */
  column = "";
  /** The least and the greatest number. @type {[number, number] | null} */
  #range = null;
  /** The other values, in the order of their colours. @type {string[]} */
  #categories = [];

  /** @param {string} column @param {Plain[]} values @param {string[]} usual values that have the first colours */
  fit(column, values, usual) {
    this.#categories = categoriesOf.get(column) ?? [...usual];
    categoriesOf.set(column, this.#categories);
    this.column = column;
    this.#range = null;
    for (const value of values) {
      if (typeof value === "number") {
        /** @type {[number, number]} */
        const [least, greatest] = this.#range ?? [value, value];
        this.#range = [Math.min(least, value), Math.max(greatest, value)];
      } else if (value !== null && this.#categories.length < CATEGORIES.length) {
        if (!this.#categories.includes(String(value))) this.#categories.push(String(value));
      }
    }
  }

  /** As `#rrggbb`. @param {Plain | undefined} value */
  of(value) {
    if (!this.column) return UNIFORM;
    if (value === null || value === undefined) return NO_VALUE;
    if (typeof value === "number" && this.#range) {
      const [least, greatest] = this.#range;
      return rampAt(greatest > least ? (value - least) / (greatest - least) : 1);
    }
    return CATEGORIES.at(this.#categories.indexOf(String(value))) ?? NO_VALUE;
  }

  legend() {
    if (this.#range) {
      const [least, greatest] = this.#range.map((value) => el("span", {}, plain(value)));
      const stops = RAMP.map((_, index) => rampAt(index / (RAMP.length - 1)));
      return [least, swatch(`linear-gradient(90deg, ${stops})`, "ramp"), greatest];
    }
    return this.#categories.map((name, index) =>
      el("span", {}, swatch(CATEGORIES[index]), index < CATEGORIES.length - 1 ? plain(name) : "others"),
    );
  }
}
