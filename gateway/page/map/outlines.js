// A table's shapes around the view, with their names. They also give results their regions.

import { get, path, poll } from "../api.js";
import { projectBounds, unprojectBox } from "./projection.js";
import { Shape } from "./shapes.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Box, Features, Plain, Point, Regions, Row, Table, Writing } from "../types" */
/** @typedef {{shape: Shape, row: Row}} Outline */

export const MOST_OUTLINES = 5000;
/** Shapes are loaded for this many screens in each direction, so that a pan seldom waits. */
const LOADED_SCREENS = 2.5;
/** Shapes that were loaded for one scale serve for scales up to this many times as large. */
const ZOOM_SLACK = 2;
/** A table of a million rows takes seconds to search. */
const PATIENCE_MS = 60_000;
const DEGREES_PER_UNIT = 1 / 111_320;
const STYLE = { fill: "#8fa3b80f", stroke: "#8fa9c4c0", width: 0.8 };

/** Queries spell a table's columns in any case. @param {Row} row @param {string} column @returns {Plain} */
function columnOf(row, column) {
  const name = column in row ? column : Object.keys(row).find((own) => own.toLowerCase() === column.toLowerCase());
  return row[name ?? ""] ?? null;
}

/** @param {Row} row @param {string[]} columns */
const keyOf = (row, columns) => JSON.stringify(columns.map((column) => String(columnOf(row, column) ?? "")));

export class Outlines {
  /** Of the whole table. @type {Box | null} */
  extent = null;
  /** How many shapes lie around the view, of which at most `MOST_OUTLINES` are loaded. */
  matched = 0;
  /** @type {Outline[]} */
  #outlines = [];
  /** What those were loaded for. @type {{version: number, box: Box, scale: number} | null} */
  #loaded = null;
  #extentVersion = -1;
  /** By the columns that they look up. @type {Map<string, Map<string, Shape[]>>} */
  #indexes = new Map();
  #atlas;
  #ending = new AbortController();

  /** @param {Table} table @param {Atlas} atlas @param {AbortSignal} signal */
  constructor(table, atlas, signal) {
    this.table = table;
    this.#atlas = atlas;
    poll(AbortSignal.any([signal, this.#ending.signal]), () => this.#refresh());
  }

  end() {
    this.#ending.abort();
  }

  /** @param {Record<string, string>} parameters @returns {Promise<Features>} */
  #fetch(parameters) {
    return get(path("tables", this.table.name), parameters, PATIENCE_MS);
  }

  async #refresh() {
    const atlas = this.#atlas;
    const { version } = this.table;
    if (version !== this.#extentVersion) {
      const { bbox } = await this.#fetch({ limit: "0" });
      this.extent = bbox ? projectBounds(bbox) : null;
      this.#extentVersion = version;
      // The view may frame the table, and is then known only once it is drawn.
      atlas.redraw();
      await new Promise(requestAnimationFrame);
    }
    if (!atlas.isPlaced || this.#servesView()) return;
    // Where there are too many, those in view come first.
    const screens = this.matched > MOST_OUTLINES ? 1.2 : LOADED_SCREENS;
    const loaded = { version, box: atlas.view(screens), scale: atlas.scale };
    const { features, numberMatched } = await this.#fetch({
      bbox: unprojectBox(loaded.box).join(),
      limit: `${MOST_OUTLINES}`,
      tolerance: `${DEGREES_PER_UNIT / atlas.scale / ZOOM_SLACK}`,
    });
    this.#outlines = features.flatMap(({ geometry, properties }) =>
      geometry ? [{ shape: new Shape(geometry), row: properties }] : [],
    );
    this.matched = numberMatched ?? features.length;
    this.#loaded = loaded;
    this.#indexes.clear();
    atlas.redraw();
  }

  #servesView() {
    if (this.#loaded?.version !== this.table.version) return false;
    const { box, scale } = this.#loaded;
    const isCovered = this.#atlas.view().every((edge, side) => (side < 2 ? edge >= box[side] : edge <= box[side]));
    const slack = this.matched > MOST_OUTLINES ? 1.2 : ZOOM_SLACK;
    return isCovered && this.#atlas.scale <= scale * slack;
  }

  /** The shapes of a result's row, as far as they are loaded. @param {Regions} regions @param {Row} row */
  shapesOf({ table_columns, columns }, row) {
    let index = this.#indexes.get(table_columns.join());
    if (!index) {
      index = new Map();
      for (const outline of this.#outlines) {
        const key = keyOf(outline.row, table_columns);
        const shapes = index.get(key) ?? [];
        shapes.push(outline.shape);
        index.set(key, shapes);
      }
      this.#indexes.set(table_columns.join(), index);
    }
    return index.get(keyOf(row, columns)) ?? [];
  }

  /** @param {Row} row */
  #nameOf(row) {
    return String(columnOf(row, this.table.names ?? "") ?? "");
  }

  /** @param {CanvasRenderingContext2D} pen @param {Writing} writing */
  draw(pen, writing) {
    const atlas = this.#atlas;
    for (const { shape, row } of this.#outlines.filter(({ shape }) => atlas.shows(shape.box))) {
      shape.draw(pen, atlas, STYLE);
      const room = shape.rings.length ? shape.width * atlas.scale : undefined;
      writing.names.push({ at: atlas.toScreen(shape.centre), text: this.#nameOf(row), room, rank: Infinity });
    }
  }

  /** @param {Point} place */
  explain(place) {
    const here = this.#outlines.filter(({ shape }) => shape.isAt(place, this.#atlas.scale));
    return here.slice(0, 3).map(({ row }) => `${this.table.name}: ${this.#nameOf(row) || Object.values(row)[0]}`);
  }
}
