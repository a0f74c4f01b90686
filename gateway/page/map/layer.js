// Any other query with a place: squares, hexagons, regions, lines or points, coloured by one of its columns.

import { address, button, el, show } from "../dom.js";
import { moment, plain } from "../format.js";
import { resultTable } from "../results.js";
import { Colours } from "./colours.js";
import { Followed } from "./followed.js";
import { drawRoute, STRESSED } from "./marks.js";

/** @import { Item, Surroundings } from "./followed.js" */
/** @import { Features, Point, Query, Writing } from "../types" */

const SHOWN_ROWS = 10;
/** Of more rows than this, none has its name written. */
const MOST_NAMED = 60;
/** How many of a moving point's latest places are joined by its trail. */
const TRAIL_LENGTH = 5;
/** A crossing lights its region up for this long. */
const FLASH_MS = 1500;
const CROSSING_EVENTS = ["enter", "exit", "inside"];

export class Layer extends Followed {
  #colours = new Colours();
  /** The column that the user has chosen. @type {string | null} */
  #chosen = null;
  /** The column that tells the rows apart, if one does. @type {string | undefined} */
  #key;
  /** By key, where each point has lately been. @type {Map<string, Point[]>} */
  #trails = new Map();
  #legend = el("div", { class: "scale" });
  #picker = el("select", { "aria-label": "Colour by" });
  #tools = el("div", { class: "colouring", hidden: true }, this.#picker, this.#legend);

  /**
   * @param {string} name @param {Surroundings} surroundings
   * @param {(column: string) => void} colourBy @param {() => void} remove
   */
  constructor(name, surroundings, colourBy, remove) {
    super(surroundings);
    this.#picker.onchange = () => colourBy(this.#picker.value);
    const title = el("h2", {}, el("a", { href: address("query", { name }) }, name));
    const close = button("×", remove, { "aria-label": `Take ${name} off the map`, class: "link close" });
    const header = el("header", {}, title, this.time, close);
    this.element = el("section", { class: "card layer", "data-layer": name }, header, this.#tools, this.body);
  }

  /** @param {Query | null} query @param {string | null} column */
  choose(query, column) {
    this.#chosen = column;
    this.follow(query);
    if (query?.drawing) return this.showResult();
    this.#tools.hidden = true;
    show(this.body, el("p", { class: "empty" }, query ? "Its columns have no place." : "There is no such query."));
  }

  get #isCrossings() {
    return this.query?.drawing?.kind === "crossings";
  }

  /** The columns that are no place. */
  get #columns() {
    const placed = this.query?.drawing?.place_columns ?? [];
    return Object.keys(this.items?.[0]?.row ?? {}).filter((column) => !placed.includes(column));
  }

  /** @param {string} column */
  #values(column) {
    return (this.items ?? []).map(({ row }) => row[column] ?? null);
  }

  /** @param {Features} result */
  take(result) {
    super.take(result);
    const trails = new Map();
    for (const { row, shape } of this.items ?? []) {
      const point = shape?.points[0];
      if (!this.#key || !point || this.query?.drawing?.regions || this.query?.drawing?.accumulates) continue;
      const key = String(row[this.#key]);
      const trail = this.#trails.get(key) ?? [];
      trails.set(key, String(trail.at(-1)) === String(point) ? trail : [...trail, point].slice(-TRAIL_LENGTH));
    }
    this.#trails = trails;
  }

  /** Chooses the columns that name and colour the rows. */
  #chooseColumns() {
    const columns = this.#columns;
    const isKey = (/** @type {string} */ column) => {
      const values = this.#values(column);
      return typeof values[0] === "string" && new Set(values).size === values.length;
    };
    const isFigure = (/** @type {string} */ column) => this.#values(column).some((value) => typeof value === "number");
    this.#key = columns.find(isKey);
    const usual = this.#isCrossings ? "event" : (columns.find(isFigure) ?? columns.find((own) => own !== this.#key));
    const column = this.#chosen === "" || columns.includes(this.#chosen ?? "") ? this.#chosen : usual;
    const isOfEvents = this.#isCrossings && column === "event";
    this.#colours.fit(column ?? "", this.#values(column ?? ""), isOfEvents ? CROSSING_EVENTS : []);
    const options = columns.map((name) => el("option", { value: name }, name));
    show(this.#picker, ...options, el("option", { value: "" }, "One colour"));
    this.#picker.value = this.#colours.column;
    this.#legend.replaceChildren(...this.#colours.legend());
  }

  showResult() {
    /** @type {Item[]} */
    const items = this.items ?? [];
    if (items.length) this.#chooseColumns();
    this.#tools.hidden = !this.#picker.length;
    const withTime = (/** @type {Item} */ { row, time }) => ({
      time: moment(time, this.timezone).slice(11, 19),
      ...row,
    });
    const rows = items.map((item) => (this.query?.drawing?.accumulates ? withTime(item) : item.row));
    const ofRow = (/** @type {number} */ index) => this.rowAttributes(index);
    const table = resultTable(undefined, this.items && { rows }, { ofRow, timezone: this.timezone, most: SHOWN_ROWS });
    const isNowhere = items.length > 0 && items.every(({ shape }) => !shape);
    show(this.body, table, isNowhere && el("p", { class: "warning" }, "None of these rows has a place."));
    super.showResult();
  }

  /** A crossing may be anywhere in its table, which is framed instead. */
  get extent() {
    return this.#isCrossings ? null : super.extent;
  }

  /** Whether it is of points and lines, which go over the layers of areas. */
  get isOnTop() {
    return !this.query?.drawing?.regions && !this.items?.[0]?.shape?.rings.length;
  }

  /** @param {CanvasRenderingContext2D} pen @param {Writing} writing */
  draw(pen, writing) {
    /** @type {Item[]} */
    const items = this.items ?? [];
    // The first is drawn last, on top.
    for (const [index, item] of [...items.entries()].reverse()) {
      const isStressed = index === this.stressed;
      const colour = isStressed ? STRESSED : this.#colours.of(item.row[this.#colours.column]);
      if (this.#isCrossings) this.#drawCrossing(pen, item, colour, isStressed);
      else this.#drawItem(pen, item, colour);
      if (item.shape && !this.#isCrossings && (items.length <= MOST_NAMED || isStressed)) {
        const text = this.#nameOf(item);
        if (item.shape.points.length)
          writing.names.push({ at: this.atlas.toScreen(item.shape.centre), text, rank: index });
      }
    }
  }

  /** @param {Item} item */
  #nameOf({ row }) {
    const regions = this.query?.drawing?.regions;
    if (!regions) return plain(row[this.#key ?? ""]);
    const texts = regions.columns.flatMap((column) => [row[`${column}_name`], row[column]]);
    return plain(texts.find((value) => typeof value === "string"));
  }

  /** @param {CanvasRenderingContext2D} pen @param {Item} item @param {string} colour */
  #drawItem(pen, item, colour) {
    const { atlas } = this;
    const line = item.shape?.lines[0];
    if (line?.length === 2 && item.shape?.lines.length === 1) {
      const ends = line.map((end) => atlas.toScreen(end));
      drawRoute(pen, ends, 0, colour, 0.5);
      return;
    }
    pen.beginPath();
    for (const point of this.#trails.get(String(item.row[this.#key ?? ""])) ?? []) pen.lineTo(...atlas.toScreen(point));
    Object.assign(pen, { strokeStyle: `${colour}70`, lineWidth: 2, lineJoin: "round" }).stroke();
    for (const shape of this.shapesOf(item))
      shape.draw(pen, atlas, { fill: `${colour}70`, stroke: colour, width: 1.2 });
  }

  /** @param {CanvasRenderingContext2D} pen @param {Item} item @param {string} colour @param {boolean} isStressed */
  #drawCrossing(pen, item, colour, isStressed) {
    const brightness = isStressed ? 1 : 1 - (performance.now() - item.receivedAt) / FLASH_MS;
    if (brightness <= 0) return;
    pen.globalAlpha = brightness;
    for (const shape of this.shapesOf(item)) shape.draw(pen, this.atlas, { stroke: colour, width: 2.5 });
    pen.globalAlpha = 1;
    if (!isStressed) this.#fade();
  }

  #isFading = false;

  /** Draws again soon, while a flash fades. */
  #fade() {
    if (this.#isFading) return;
    this.#isFading = true;
    setTimeout(() => {
      this.#isFading = false;
      this.atlas.redraw();
    }, FLASH_MS / 10);
  }

  /** @param {Point} place */
  explain(place) {
    const isHere = (/** @type {Item} */ item) =>
      this.shapesOf(item).some((shape) => shape.isAt(place, this.atlas.scale));
    const describe = (/** @type {Item} */ { row }) => {
      const figures = Object.entries(row).map(([column, value]) => `${column} ${plain(value, this.timezone)}`);
      return `${this.query?.name}: ${figures.slice(0, 6).join(", ")}`;
    };
    return (this.items ?? []).filter(isHere).slice(0, 3).map(describe);
  }
}
