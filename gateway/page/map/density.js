// Where a stream's latest trips began and ended, cell by cell.

import { get } from "../api.js";
import { count } from "../format.js";
import { extentOf, projectBounds, unproject } from "./projection.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { ActiveCell, Activity, Box, Geometry, Point } from "../types" */

export class Density {
  /** `heat` runs from 0 to 1. @type {(cell: ActiveCell, heat: number) => string} */
  colour = (_, heat) => `hsl(${216 - 22 * heat} ${48 + 14 * heat}% ${22 + 29 * heat ** 1.7}% / ${0.55 + 0.35 * heat})`;
  /** More lines for the tip at a cell. @type {(cell: ActiveCell) => string[]} */
  describe = () => [];
  /** @type {Geometry | null} */
  geometry = null;
  /** By `x.y`. @type {Map<string, {cell: ActiveCell, box: Box, weight: number}>} */
  cells = new Map();
  /** All but the outermost trips. @type {Box | null} */
  extent = null;
  #atlas;
  #outskirts;

  /** @param {Atlas} atlas @param {number} outskirts the share of trips on each side that need not be in view */
  constructor(atlas, outskirts) {
    this.#atlas = atlas;
    this.#outskirts = outskirts;
  }

  /** @param {string | undefined} stream */
  async load(stream) {
    /** @type {Activity | null} */
    const activity = stream ? await get("page/activity", { stream }) : null;
    this.geometry = activity?.geometry ?? null;
    this.cells = new Map();
    for (const cell of activity?.cells ?? []) {
      const [x, y, weight] = cell;
      const box = projectBounds([...this.#degreesAt(x - 0.5, y + 0.5), ...this.#degreesAt(x + 0.5, y - 0.5)]);
      this.cells.set(`${x}.${y}`, { cell, box, weight });
    }
    this.extent = extentOf([...this.cells.values()], this.#outskirts);
    this.#atlas.redraw();
  }

  /** The longitude and latitude of a column and a row. @param {number} x @param {number} y */
  #degreesAt(x, y) {
    const { origin, step } = /** @type {Geometry} */ (this.geometry);
    return [origin[1] + (x - 1) * step[1], origin[0] + (y - 1) * step[0]];
  }

  /** The column and row of a place, among cells of this size. @param {number[]} place @param {number} metres */
  cellAt(place, metres) {
    const { origin, step, metres: ownMetres } = /** @type {Geometry} */ (this.geometry);
    const [longitude, latitude] = unproject(place);
    const steps = [(longitude - origin[1]) / step[1], (latitude - origin[0]) / step[0]];
    return steps.map((own) => Math.round((own * ownMetres) / metres) + 1);
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const cells = [...this.cells.values()];
    const busiest = Math.log1p(cells.reduce((most, { weight }) => Math.max(most, weight), 1));
    for (const { cell, box, weight } of cells.filter(({ box }) => this.#atlas.shows(box))) {
      const [x, y] = this.#atlas.toScreen([box[0], box[1]]);
      const sides = [box[2] - box[0], box[3] - box[1]].map((units) => units * this.#atlas.scale);
      const [width, height] = sides.map((side) => (side > 7 ? side - 1 : Math.max(side, 1)));
      pen.fillStyle = this.colour(cell, Math.log1p(weight) / busiest);
      pen.fillRect(x, y, width, height);
    }
  }

  /** @param {Point} place */
  explain(place) {
    const name = this.geometry ? this.cellAt(place, this.geometry.metres).join(".") : "";
    const found = this.cells.get(name);
    if (!found) return [];
    return [...this.describe(found.cell), `Cell ${name} · recent pickups and dropoffs: ${count(found.weight)}`];
  }
}
