// A query on the map: its newest rows with their shapes, and a table whose rows point at them.

import { follow } from "../api.js";
import { el, show, waiting } from "../dom.js";
import { moment } from "../format.js";
import { timezoneOf } from "../status.js";
import { extentOf } from "./projection.js";
import { Shape } from "./shapes.js";

/** @import { Atlas } from "./atlas.js" */
/** @import { Outlines } from "./outlines.js" */
/** @import { Features, Query, Row } from "../types" */
/** @typedef {{row: Row, shape: Shape | null, time: string, receivedAt: number}} Item */
/** @typedef {{atlas: Atlas, outlines: Map<string, Outlines>, signal: AbortSignal}} Surroundings */

/** A browser draws no more than this five times a second. */
const MOST_ITEMS = 20_000;
/** How many rows stay, of a query that gives each row only once. */
const RECENT_ITEMS = 100;

export class Followed {
  /** @type {Query | null} */
  query = null;
  /** Null before the first result. @type {Item[] | null} */
  items = null;
  /** The index of the row under the pointer. */
  stressed = -1;
  body = el("div", {}, waiting());
  time = el("small");
  #resultTime = "";
  #following = new AbortController();

  /** @param {Surroundings} surroundings */
  constructor({ atlas, outlines, signal }) {
    this.atlas = atlas;
    this.outlines = outlines;
    this.signal = signal;
  }

  /** Follows `query`, unless it does already. @param {Query | null} query */
  follow(query) {
    const identity = (/** @type {Query | null} */ of) =>
      JSON.stringify([of?.name, of?.query, of?.failure, of?.drawing]);
    const isSame = identity(query) === identity(this.query);
    this.query = query;
    if (isSame) return;
    this.#following.abort();
    this.#following = new AbortController();
    this.items = null;
    this.#resultTime = "";
    if (!query?.drawing || query.failure) return;
    const parameters = query.drawing.accumulates ? "format=centres" : "format=centres&includeEmpty";
    const signal = AbortSignal.any([this.signal, this.#following.signal]);
    follow(query.name, parameters, signal, (result) => this.take(result));
  }

  /** @param {Features} result */
  take({ features, time }) {
    const items = features.slice(0, MOST_ITEMS).map(({ geometry, properties: { rank: _, time: __, ...row } }) => ({
      row,
      shape: geometry && new Shape(geometry),
      time,
      receivedAt: performance.now(),
    }));
    this.items = this.query?.drawing?.accumulates ? [...items, ...(this.items ?? [])].slice(0, RECENT_ITEMS) : items;
    this.#resultTime = time;
    this.showResult();
  }

  get timezone() {
    return timezoneOf(this.query?.streams[0]);
  }

  showResult() {
    const isStopped = ["paused", "failed"].includes(this.query?.state ?? "");
    show(this.time, isStopped ? this.query?.state : this.#resultTime && moment(this.#resultTime, this.timezone));
    this.atlas.redraw();
  }

  /** What makes a row of the table point at its place. @param {number} index */
  rowAttributes(index) {
    const stress = (/** @type {number} */ stressed) => () => {
      this.stressed = stressed;
      this.atlas.redraw();
    };
    const reveal = () => {
      const shape = this.items?.[index]?.shape;
      if (shape) this.atlas.centreOn(shape.lines[0]?.[0] ?? shape.centre);
    };
    if (!this.items?.[index]?.shape) return {};
    return {
      tabindex: "0",
      title: "Show on the map",
      onmouseenter: stress(index),
      onmouseleave: stress(-1),
      onfocus: stress(index),
      onblur: stress(-1),
      onclick: reveal,
      onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && reveal(),
    };
  }

  /** The shapes of a row's region if those are loaded, or else its own. @param {Item} item */
  shapesOf({ row, shape }) {
    const regions = this.query?.drawing?.regions;
    const found = regions && this.outlines.get(regions.table)?.shapesOf(regions, row);
    if (found?.length) return found;
    return shape ? [shape] : [];
  }

  get extent() {
    const shapes = (this.items ?? []).flatMap(({ shape }) => shape ?? []);
    return extentOf(shapes, 0.03);
  }
}
