// The city, with the top routes as arcs and the top areas as squares.

import { change, follow, get, path, poll } from "../api.js";
import { Atlas } from "../atlas.js";
import { address, button, card, dialog, el, show, waiting } from "../dom.js";
import { openEditor } from "../editor.js";
import { counted, moment, money } from "../format.js";
import { drawArea, drawLabels, drawRoute } from "../marks.js";
import { resultTable } from "../results.js";
import { chooseStream, known, watchStatus } from "../status.js";

/** @import { Box, Point } from "../atlas.js" */
/** @import { Label } from "../marks.js" */
/** @import { Area, Kind, Query, QueryPage, Result, Route, View } from "../types" */

const COLOURS = { routes: "#ffb454", areas: "#ff6b9d" };
const STRESSED = "#ffffff";
const DEFAULT_METRES = { routes: 500, areas: 250 };

/** One of the two rankings: its query, its table and its marks. */
class Ranking {
  /** @type {Query | undefined} */
  query;
  /** @type {Result<Route & Area> | null} */
  result = null;
  /** The row under the pointer. */
  stressed = -1;
  following = new AbortController();
  body = el("div", {}, waiting());
  time = el("small");

  /** @param {Kind} kind @param {string} title @param {Atlas} atlas @param {(name: string) => void} pick */
  constructor(kind, title, atlas, pick) {
    this.kind = kind;
    this.atlas = atlas;
    /** @type {HTMLSelectElement} */
    this.picker = el("select", {
      "aria-label": `${title}: query`,
      hidden: true,
      onchange: () => pick(this.picker.value),
    });
    this.element = card(title, [this.time, this.picker], this.body);
    this.element.id = kind;
  }

  /** @param {Query[]} queries @param {string | null} wanted @param {string} stream @param {AbortSignal} signal */
  choose(queries, wanted, stream, signal) {
    const own = queries.filter((query) => query.cells?.kind === this.kind && query.streams[0] === stream);
    const names = [wanted, this.query?.name, this.kind];
    const query = names.flatMap((name) => own.filter((query) => query.name === name)).at(0) ?? own.at(0);
    show(this.picker, ...own.map(({ name }) => el("option", { value: name }, name)));
    Object.assign(this.picker, { value: query?.name, hidden: !query });
    const isSame = query?.name === this.query?.name && query?.query === this.query?.query;
    this.query = query;
    if (!isSame) {
      this.following.abort();
      [this.following, this.result] = [new AbortController(), null];
      /** @param {Result<Route & Area>} result */
      const take = (result) => {
        this.result = result;
        this.showResult();
      };
      if (query) follow(query.name, AbortSignal.any([signal, this.following.signal]), take);
    }
    if (query) return this.showResult();
    const text = stream === "trips" ? this.kind : `${this.kind}(stream=<${stream}>)`;
    const register = () =>
      dialog(`Register ${this.kind}?`, "Register", [el("pre", {}, text)], () =>
        change("PUT", path("queries", stream === "trips" ? this.kind : `${this.kind}-${stream}`), text),
      );
    show(this.time);
    show(
      this.body,
      el(
        "p",
        { class: "empty" },
        `No query ranks ${this.kind} yet. `,
        button("Register one", register, { class: "link" }),
      ),
    );
  }

  showResult() {
    const stress = (/** @type {number} */ index) => () => {
      this.stressed = index;
      this.atlas.redraw();
    };
    /** @type {Parameters<typeof resultTable>[2]} */
    const ofRow = (index) => ({
      tabindex: "0",
      title: "Show on the map",
      onmouseenter: stress(index),
      onmouseleave: stress(-1),
      onfocus: stress(index),
      onblur: stress(-1),
      onclick: () => this.reveal(index),
      onkeydown: (event) => event.key === "Enter" && this.reveal(index),
    });
    show(this.time, this.query?.state === "paused" ? "paused" : this.result && moment(this.result.time));
    show(this.body, resultTable(this.kind, this.result, this.metres ? ofRow : undefined));
    this.atlas.redraw();
  }

  /** @param {number} index of a row */
  reveal(index) {
    const row = this.result?.rows?.[index];
    if (row) this.atlas.centreOn(this.centre(row.cell ?? row.from));
  }

  get metres() {
    return this.query?.cells?.metres ?? 0;
  }

  /** @param {string} cell @returns {Point} */
  centre(cell) {
    const [x, y] = cell.split(".").map((index) => (Number(index) - 1) * this.metres);
    return [x, y];
  }

  /** @param {CanvasRenderingContext2D} pen @returns {Label[]} */
  draw(pen) {
    const [within, rows] = [this.query?.cells?.within, this.result?.rows ?? []];
    if (!this.metres) return [];
    const edges = within?.map((index, corner) => (index - (corner < 2 ? 1.5 : 0.5)) * this.metres);
    if (edges) this.atlas.outline(pen, /** @type {Box} */ (edges), COLOURS[this.kind]);
    const place = (/** @type {string} */ cell) => this.atlas.toScreen(this.centre(cell));
    const side = this.metres * this.atlas.scale;
    // The best is drawn last, on top.
    return [...rows.entries()].reverse().flatMap(([index, row]) => {
      const colour = index === this.stressed ? STRESSED : COLOURS[this.kind];
      const at =
        this.kind === "routes"
          ? drawRoute(pen, [place(row.from), place(row.to)], side, colour, row.trips / rows[0].trips)
          : drawArea(pen, place(row.cell), side, colour);
      return index < 10 || index === this.stressed ? [{ at, rank: index + 1, colour }] : [];
    });
  }

  /** The figures of the rows at a place. @param {Point} place */
  explain(place) {
    const reach = Math.max(this.metres / 2, 5 / this.atlas.scale);
    const isHere = (/** @type {string} */ cell) =>
      this.centre(cell).every((metres, axis) => Math.abs(metres - place[axis]) <= reach);
    const lines = (this.result?.rows ?? []).flatMap((row, index) => {
      if (this.kind === "routes")
        return isHere(row.from) || isHere(row.to)
          ? [`Route ${index + 1}: ${row.from} → ${row.to}, ${counted(row.trips, "trip")}`]
          : [];
      const taxis = row.empty_taxis === undefined ? "" : `, ${counted(row.empty_taxis, "empty taxi")}`;
      return isHere(row.cell) ? [`Area ${index + 1}: median profit ${money(row.median_profit)}${taxis}`] : [];
    });
    return lines.slice(0, 5);
  }
}

/** @type {View} */
export function mapView(root, parameters, signal) {
  let queries = /** @type {Query[]} */ ([]);
  const stream = () => chooseStream(parameters.get("stream"))?.name;
  const atlas = new Atlas(signal, queryWithin);
  /** @type {HTMLSelectElement} */
  const streams = el("select", {
    class: "stream-picker",
    "aria-label": "Stream",
    onchange: () => remember("stream", streams.value),
  });
  const rankings = [
    new Ranking("routes", "Top routes", atlas, (name) => remember("routes", name)),
    new Ranking("areas", "Top areas", atlas, (name) => remember("areas", name)),
  ];

  /** Keeps a choice in the address, without leaving the view. @param {string} name @param {string} value */
  function remember(name, value) {
    parameters.set(name, value);
    history.replaceState(null, "", address("map", Object.fromEntries(parameters)));
    refresh().catch(() => {});
  }

  /** @param {Box} box */
  function queryWithin(box) {
    const geometry = atlas.activity?.geometry;
    if (!geometry) return;
    const examples = /** @type {Kind[]} */ (["areas", "routes"]).map((kind) => {
      const side = Math.floor((geometry.side * geometry.metres) / DEFAULT_METRES[kind]);
      const [west, north, east, south] = box.map((metres) =>
        Math.max(1, Math.min(side, Math.round(metres / DEFAULT_METRES[kind]) + 1)),
      );
      const text = `${kind}(within=${west}.${north}:${east}.${south}${stream() === "trips" ? "" : `, stream=<${stream()}>`})`;
      return { title: `The top ${kind} in this rectangle`, name: `${kind}-${west}.${north}-${east}.${south}`, text };
    });
    openEditor(async (name) => {
      /** @type {Query | null} */
      const query = await get("page/query", { name });
      if (query?.cells) remember(query.cells.kind, name);
      else location.hash = address("query", { name });
    }, examples);
  }

  async function refresh() {
    if (!known.status) return;
    // Of a million queries it offers the first page, and those that are named or have the usual names.
    const page = /** @type {QueryPage} */ (await get("page/queries"));
    const named = rankings
      .map(({ kind }) => parameters.get(kind) ?? kind)
      .filter((name) => page.next && !page.queries.some((query) => query.name === name));
    queries = [
      ...page.queries,
      ...(await Promise.all(named.map((name) => get("page/query", { name })))).filter(Boolean),
    ];
    if (signal.aborted) return;
    for (const ranking of rankings) ranking.choose(queries, parameters.get(ranking.kind), stream() ?? "trips", signal);
    await atlas.load(stream());
  }

  atlas.overlay = (pen) => {
    const order = (/** @type {Label} */ { rank, colour }) => (colour === STRESSED ? 0 : rank);
    const labels = rankings.toReversed().flatMap((ranking) => ranking.draw(pen));
    drawLabels(
      pen,
      labels.sort((a, b) => order(a) - order(b)),
    );
  };
  atlas.explain = (place) => rankings.flatMap((ranking) => ranking.explain(place));
  const keys = Object.entries({ density: "Recent trips", route: "Route", ring: "Within a cell", area: "Area" });
  const legend = el("div", { class: "legend" }, ...keys.map(([key, name]) => el("span", { "data-key": key }, name)));
  atlas.element.append(streams, legend);
  root.append(
    el("div", { class: "map-view" }, atlas.element, el("aside", {}, ...rankings.map(({ element }) => element))),
  );
  let isPolling = false;
  watchStatus(signal, () => {
    const names = known.status?.streams.map(({ name }) => name) ?? [];
    show(streams, ...names.map((name) => el("option", { value: name }, name)));
    Object.assign(streams, { value: stream(), hidden: names.length < 2 });
    if (known.status && !isPolling) poll(signal, refresh);
    isPolling = !!known.status;
  });
}
