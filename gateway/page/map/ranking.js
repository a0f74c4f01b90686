// The top routes as arcs, or the top areas as squares or zones, beside their table.

import { change, path } from "../api.js";
import { button, card, dialog, el, show } from "../dom.js";
import { amount, counted } from "../format.js";
import { resultTable } from "../results.js";
import { Followed } from "./followed.js";
import { drawArea, drawDashed, drawRoute, STRESSED } from "./marks.js";
import { projectBounds } from "./projection.js";

/** @import { Item, Surroundings } from "./followed.js" */
/** @import { Area, Kind, Point, Query, Route, Writing } from "../types" */

const COLOURS = { routes: "#ffb454", areas: "#ff6b9d" };
const LABELLED_RANKS = 10;
/** A route within one zone is a ring of this many pixels. */
const ZONE_PIXELS = 30;
/** The value of the picker's last option. No query's name has a space. */
const FIND = " find";

/** @param {Item} item */
const figuresOf = ({ row }) => /** @type {Route & Area} */ (/** @type {unknown} */ (row));

export class Ranking extends Followed {
  /**
   * @param {Kind} kind @param {Surroundings} surroundings
   * @param {(name: string) => void} pick @param {() => void} find
   */
  constructor(kind, surroundings, pick, find) {
    super(surroundings);
    this.kind = kind;
    /** @type {HTMLSelectElement} */
    this.picker = el("select", { "aria-label": `Top ${kind}: query`, hidden: true });
    this.picker.onchange = () => (this.picker.value === FIND ? find() : pick(this.picker.value));
    this.element = card(`Top ${kind}`, [this.time, this.picker], this.body);
    this.element.id = kind;
  }

  /** @param {Query | null} query @param {string[]} offered @param {string} stream */
  choose(query, offered, stream) {
    const names = [...new Set([query?.name ?? "", ...offered])].sort();
    const options = names.map((name) => el("option", { value: name }, name));
    show(this.picker, ...options, names.length > 1 && el("option", { value: FIND }, "Find another…"));
    Object.assign(this.picker, { value: query?.name, hidden: !query });
    this.follow(query);
    if (query) return this.showResult();
    const [name, text] =
      stream === "trips" ? [this.kind, this.kind] : [`${this.kind}-${stream}`, `${this.kind}(stream=<${stream}>)`];
    const register = () =>
      dialog(`Register ${this.kind}?`, "Register", [el("pre", {}, text)], () =>
        change("PUT", path("queries", name), text),
      );
    const offer = button("Register one", register, { class: "link" });
    show(this.time);
    show(this.body, el("p", { class: "empty" }, `No query ranks ${this.kind} yet. `, offer));
  }

  showResult() {
    const result = this.items && { rows: this.items.map(({ row }) => row) };
    show(this.body, resultTable(this.kind, result, { ofRow: (index) => this.rowAttributes(index) }));
    super.showResult();
  }

  /** @param {CanvasRenderingContext2D} pen @param {Writing} writing */
  draw(pen, writing) {
    this.#drawBounds(pen);
    // The best is drawn last, on top.
    for (const [index, item] of [...(this.items ?? []).entries()].reverse()) {
      const colour = index === this.stressed ? STRESSED : COLOURS[this.kind];
      const at = this.#drawItem(pen, item, colour);
      if (!at || (index >= LABELLED_RANKS && index !== this.stressed)) continue;
      writing.labels.push({ at, rank: index + 1, colour });
      const { from_name, to_name, name } = figuresOf(item);
      const places = item.shape?.lines[0] ?? item.shape?.points ?? [];
      for (const [end, text] of [from_name ?? name, to_name].entries()) {
        if (text && places[end]) writing.names.push({ at: this.atlas.toScreen(places[end]), text, rank: index });
      }
    }
  }

  /** @param {CanvasRenderingContext2D} pen */
  #drawBounds(pen) {
    const within = this.query?.drawing?.within;
    if (!within) return;
    const [west, north, east, south] = projectBounds(within.bounds);
    const [x, y] = this.atlas.toScreen([west, north]);
    const [width, height] = [east - west, south - north].map((units) => units * this.atlas.scale);
    const outline = new Path2D();
    if (within.is_circle) outline.ellipse(x + width / 2, y + height / 2, width / 2, height / 2, 0, 0, 2 * Math.PI);
    else outline.rect(x, y, width, height);
    drawDashed(pen, outline, COLOURS[this.kind]);
  }

  /**
   * @param {CanvasRenderingContext2D} pen @param {Item} item @param {string} colour
   * @returns {Point | null} the place of its label
   */
  #drawItem(pen, item, colour) {
    const { atlas } = this;
    if (!item.shape) return null;
    const metres = this.query?.drawing?.metres;
    const side = metres ? atlas.pixels(metres) : ZONE_PIXELS;
    if (this.kind === "routes") {
      const ends = item.shape.lines[0].map((end) => atlas.toScreen(end));
      const best = figuresOf(this.items?.[0] ?? item).trips;
      return drawRoute(pen, ends, side, colour, figuresOf(item).trips / best);
    }
    if (metres) return drawArea(pen, atlas.toScreen(item.shape.centre), side, colour);
    for (const shape of this.shapesOf(item))
      shape.draw(pen, atlas, { fill: `${colour}40`, stroke: colour, width: 1.5 });
    return atlas.toScreen(item.shape.centre);
  }

  /** The figures of the rows at a place. @param {Point} place */
  explain(place) {
    const metres = this.query?.drawing?.metres;
    const reach = Math.max(metres ? this.atlas.pixels(metres) / 2 : 0, 5) / this.atlas.scale;
    const isNear = (/** @type {Point} */ point) => point.every((units, axis) => Math.abs(units - place[axis]) <= reach);
    const lines = [];
    for (const [index, item] of (this.items ?? []).entries()) {
      if (!item.shape) continue;
      const isOnIt = this.kind === "areas" && this.shapesOf(item).some((shape) => shape.isAt(place, this.atlas.scale));
      if (isOnIt || (item.shape.lines[0] ?? [item.shape.centre]).some(isNear))
        lines.push(this.#describe(item, index + 1));
    }
    return lines.slice(0, 5);
  }

  /** @param {Item} item @param {number} rank */
  #describe(item, rank) {
    const { from, to, from_name, to_name, trips, median_profit, empty_taxis } = figuresOf(item);
    if (this.kind === "routes")
      return `Route ${rank}: ${from_name ?? from} → ${to_name ?? to}, ${counted(trips, "trip")}`;
    const taxis = empty_taxis === undefined ? "" : `, ${counted(empty_taxis, "empty taxi")}`;
    return `Area ${rank}: median profit ${amount(median_profit)}${taxis}`;
  }
}
