// The map, with a card for each query on it. The address holds what the user has chosen:
// `stream`, `routes`, `areas`, each `layer` with its `colour.NAME`, and each `table`.

import { get, poll } from "../api.js";
import { address, button, card, el, show } from "../dom.js";
import { openEditor } from "../editor.js";
import { count } from "../format.js";
import { Atlas } from "../map/atlas.js";
import { Density } from "../map/density.js";
import { fenceExamples, storeFence } from "../map/fence.js";
import { openFinder } from "../map/finder.js";
import { Layer } from "../map/layer.js";
import { MOST_OUTLINES, Outlines } from "../map/outlines.js";
import { extentOf } from "../map/projection.js";
import { Ranking } from "../map/ranking.js";
import { Sketch } from "../map/sketch.js";
import { chooseStream, hasTrips, known, watchStatus } from "../status.js";

/** @import { Box, Kind, Offers, Query, Table, View } from "../types" */

/** A browser has six connections to a server. Each layer and ranking takes one, and all else needs one more. */
const MOST_LAYERS = 3;
const DEFAULT_METRES = { routes: 500, areas: 250 };
/** While the number of queries stays the same, those on offer are looked up this seldom. */
const OFFERS_LAST_MS = 10_000;
/** The share of trips on each side that need not be in view. */
const OUTSKIRTS = 0.04;

/** @param {string | undefined} name @returns {Promise<Query | null>} */
const queryNamed = async (name) => (name ? get("page/query", { name }) : null);

/** @param {(Box | null)[]} boxes */
const around = (boxes) =>
  extentOf(
    boxes.flatMap((box) => (box ? [{ box }] : [])),
    0,
  );

class MapView {
  /** @type {Map<string, Layer>} */
  layers = new Map();
  /** By table. @type {Map<string, Outlines>} */
  outlines = new Map();
  /** @type {Offers} */
  offers = { routes: [], areas: [], layers: [] };
  /** What the offers were looked up for, and when. */
  offered = { occasion: "", at: 0 };
  /** One refresh ends before the next begins. @type {Promise<unknown>} */
  refreshing = Promise.resolve();
  streamPicker = el("select", { class: "stream-picker", "aria-label": "Stream", hidden: true });
  legend = el("div", { class: "legend" });
  layerCards = el("div");
  tableList = el("div", { class: "choices" });

  /** @param {URLSearchParams} parameters @param {AbortSignal} signal */
  constructor(parameters, signal) {
    this.parameters = parameters;
    const atlas = new Atlas(signal);
    this.atlas = atlas;
    this.surroundings = { atlas, outlines: this.outlines, signal };
    this.density = new Density(atlas, OUTSKIRTS);
    this.sketch = new Sketch(
      atlas,
      (box) => this.queryWithin(box),
      (corners) => storeFence(corners, (table) => this.watchFence(table)),
    );
    const find = () => openFinder((name) => this.put(name));
    this.rankings = /** @type {Kind[]} */ (["routes", "areas"]).map(
      (kind) => new Ranking(kind, this.surroundings, (name) => this.remember(kind, [name]), find),
    );
    this.streamPicker.onchange = () => {
      // Another stream may be of another city.
      atlas.refit();
      for (const name of ["layer", "table"]) parameters.delete(name);
      this.remember("stream", [this.streamPicker.value]);
    };
    atlas.drawings = () => this.drawings();
    atlas.extent = () =>
      this.density.extent ??
      around([...this.rankings, ...this.layers.values()].map(({ extent }) => extent)) ??
      around([...this.outlines.values()].map(({ extent }) => extent));
    atlas.element.append(this.streamPicker, this.legend);
    const more = card("On the map", [button("Add a query", find)], this.tableList);
    const aside = el("aside", {}, ...this.rankings.map(({ element }) => element), this.layerCards, more);
    this.element = el("div", { class: "map-view" }, atlas.element, aside);
  }

  drawings() {
    const layers = [...this.layers.values()];
    return [
      this.density,
      ...this.outlines.values(),
      ...layers.filter((layer) => !layer.isOnTop),
      ...this.rankings.toReversed(),
      ...layers.filter((layer) => layer.isOnTop),
      this.sketch,
    ];
  }

  get stream() {
    return chooseStream(this.parameters.get("stream"));
  }

  /** Keeps a choice in the address, without leaving the view. @param {string} name @param {string[]} values */
  remember(name, values) {
    this.parameters.delete(name);
    // An empty value tells "none" from "not chosen".
    for (const value of values.length ? values : [""]) this.parameters.append(name, value);
    history.replaceState(null, "", `#/map?${this.parameters}`);
    // The next round of polling tells of a failure.
    this.refresh().catch(() => {});
  }

  /** What the user has chosen, or else `usual`. @param {string} name @param {string[]} usual */
  chosen(name, usual) {
    return this.parameters.has(name) ? this.parameters.getAll(name).filter(Boolean) : usual;
  }

  /** Brings a query onto the map. The oldest layer makes room if it must. @param {string} name */
  async put(name) {
    const query = await queryNamed(name);
    if (!query?.drawing) throw new Error(query ? "This query's columns have no place." : "There is no such query.");
    const { kind } = query.drawing;
    if (kind !== "routes" && kind !== "areas")
      return this.remember("layer", [...new Set([...this.layers.keys(), name])].slice(-MOST_LAYERS));
    if (query.streams[0] !== this.stream?.name) this.parameters.set("stream", query.streams[0]);
    this.remember(kind, [name]);
  }

  /** @param {import("../editor.js").Example[]} examples */
  offerQueries(examples) {
    openEditor((name) => this.put(name).catch(() => location.assign(address("query", { name }))), examples);
  }

  /** @param {Box} box */
  queryWithin(box) {
    const { geometry } = this.density;
    if (!geometry) return;
    const stream = this.stream?.name === "trips" ? "" : `, stream=<${this.stream?.name}>`;
    const examples = /** @type {Kind[]} */ (["areas", "routes"]).map((kind) => {
      const side = Math.floor((geometry.side * geometry.metres) / DEFAULT_METRES[kind]);
      const [first, last] = [box.slice(0, 2), box.slice(2)].map((corner) => {
        const cell = this.density.cellAt(corner, DEFAULT_METRES[kind]);
        return cell.map((index) => Math.max(1, Math.min(side, index))).join(".");
      });
      const text = `${kind}(within=${first}:${last}${stream})`;
      return { title: `The top ${kind} in this rectangle`, name: `${kind}-${first}-${last}`, text };
    });
    this.offerQueries(examples);
  }

  /** Shows a table that has got a fence, and offers a query for it unless the map has one. @param {string} table */
  watchFence(table) {
    this.remember("table", [...new Set([...this.outlines.keys(), table])]);
    const layers = [...this.layers.values()];
    if (layers.some(({ query }) => query?.drawing?.regions?.table === table)) return;
    const names = new Set([...layers.map(({ query }) => query?.streams[0]), this.stream?.name]);
    const streams = [...names].flatMap((name) => known.status?.streams.find((stream) => stream.name === name) ?? []);
    const examples = fenceExamples(table, streams);
    if (examples.length) this.offerQueries(examples);
  }

  refresh() {
    const round = async () => {
      await this.refreshOffers();
      await Promise.all([...this.rankings.map((ranking) => this.refreshRanking(ranking)), this.refreshLayers()]);
      await this.density.load(hasTrips(this.stream) ? this.stream?.name : undefined);
      await this.refreshTables();
      this.showState();
    };
    this.refreshing = this.refreshing.then(round, round);
    return this.refreshing;
  }

  async refreshOffers() {
    const stream = this.stream?.name ?? "trips";
    const occasion = JSON.stringify([stream, this.parameters.has("stream"), known.status?.queries]);
    if (occasion === this.offered.occasion && performance.now() - this.offered.at < OFFERS_LAST_MS) return;
    /** @type {Offers} */
    const offers = await get("page/offers", { stream });
    // Until the user chooses a stream, the layers may be of any.
    if (!this.parameters.has("stream") && (known.status?.streams.length ?? 0) > 1)
      offers.layers = (await get("page/offers")).layers;
    this.offers = offers;
    this.offered = { occasion, at: performance.now() };
  }

  /** @param {Ranking} ranking */
  async refreshRanking(ranking) {
    const { kind } = ranking;
    const stream = this.stream?.name ?? "trips";
    const offered = this.offers[kind];
    const wanted = this.parameters.get(kind) ?? undefined;
    let chosen = null;
    for (const name of offered.length ? new Set([wanted, ranking.query?.name, kind, offered[0]]) : [wanted]) {
      const query = await queryNamed(name);
      if (query?.drawing?.kind !== kind || query.streams[0] !== stream) continue;
      chosen = query;
      break;
    }
    ranking.choose(chosen, offered, stream);
    ranking.element.hidden = !chosen && !hasTrips(this.stream);
  }

  async refreshLayers() {
    const names = this.chosen("layer", this.offers.layers).slice(0, MOST_LAYERS);
    const queries = await Promise.all(names.map(queryNamed));
    for (const [name, layer] of this.layers) {
      if (names.includes(name)) continue;
      layer.follow(null);
      layer.element.remove();
      this.layers.delete(name);
    }
    for (const [index, name] of names.entries()) {
      const layer = this.layers.get(name) ?? this.addLayer(name);
      layer.choose(queries[index], this.parameters.get(`colour.${name}`));
    }
  }

  /** @param {string} name */
  addLayer(name) {
    const colourBy = (/** @type {string} */ column) => this.remember(`colour.${name}`, [column]);
    const others = () => [...this.layers.keys()].filter((other) => other !== name);
    const layer = new Layer(name, this.surroundings, colourBy, () => this.remember("layer", others()));
    this.layers.set(name, layer);
    this.layerCards.append(layer.element);
    return layer;
  }

  async refreshTables() {
    const tables = /** @type {Table[]} */ (await get("page/tables")).filter((table) => table.has_places);
    const [, zonesTable, zoneNames] = this.stream?.settings.zones?.match(/^([^.]*)\.[^:]*(?::(.*))?$/) ?? [];
    const followed = [...this.rankings, ...this.layers.values()];
    const needed = [zonesTable, ...followed.map(({ query }) => query?.drawing?.regions?.table)].filter(Boolean);
    const chosen = this.chosen("table", needed.length ? [] : tables.slice(0, 1).map(({ name }) => name));
    const shown = tables.filter(({ name }) => needed.includes(name) || chosen.includes(name));
    for (const [name, outlines] of this.outlines) {
      if (shown.some((table) => table.name === name)) continue;
      outlines.end();
      this.outlines.delete(name);
    }
    for (const table of shown) {
      if (table.name === zonesTable) table.names = zoneNames ?? table.names;
      const outlines = this.outlines.get(table.name) ?? new Outlines(table, this.atlas, this.surroundings.signal);
      outlines.table = table;
      this.outlines.set(table.name, outlines);
    }
    show(this.tableList, ...tables.map(({ name }) => this.tableSwitch(name, needed.includes(name))));
  }

  /** @param {string} name @param {boolean} isNeeded */
  tableSwitch(name, isNeeded) {
    const shown = [...this.outlines.keys()];
    const others = shown.filter((other) => other !== name);
    const toggle = () => this.remember("table", shown.includes(name) ? others : [...others, name]);
    const matched = this.outlines.get(name)?.matched ?? 0;
    const label = matched > MOST_OUTLINES ? `${name}: ${count(MOST_OUTLINES)} of ${count(matched)}, zoom in` : name;
    const title = isNeeded ? "A query on the map needs this table" : "Show or hide this table's outlines";
    return button(label, toggle, { "aria-pressed": String(shown.includes(name)), disabled: isNeeded, title });
  }

  /** Updates the legend, the tools, and what an empty map says. */
  showState() {
    const [routes, areas] = this.rankings.map(({ items }) => items?.some(({ shape }) => shape));
    const keys = [
      this.density.cells.size && ["density", "Recent trips"],
      routes && ["route", "Route"],
      routes && ["ring", this.density.geometry ? "Within a cell" : "Within a zone"],
      areas && ["area", "Area"],
    ];
    show(this.legend, ...keys.map((key) => (key ? el("span", { "data-key": key[0] }, key[1]) : null)));
    this.sketch.areaButton.hidden = !this.density.cells.size;
    show(this.atlas.note, ...this.advice());
    this.atlas.redraw();
  }

  advice() {
    const { stream } = this;
    if (stream?.settings.grid === "zones")
      return [
        "These trips have zones and no coordinates. A table gives the zones their shapes:",
        el("code", {}, "gridtide table put zones taxi-zones.geojson"),
        el("code", {}, `gridtide stream set ${stream.name} --zones zones.LocationID`),
      ];
    if (!hasTrips(stream))
      return ["Nothing with a place yet. A query draws the map with its cells, regions or points."];
    return [
      "No trips yet. They draw the map as they come:",
      el("code", {}, "gridtide generate trips | gridtide send --speed 600"),
    ];
  }
}

/** @type {View} */
export function mapView(root, parameters, signal) {
  const view = new MapView(parameters, signal);
  root.append(view.element);
  let isPolling = false;
  watchStatus(signal, () => {
    const names = known.status?.streams.map(({ name }) => name) ?? [];
    show(view.streamPicker, ...names.map((name) => el("option", { value: name }, name)));
    Object.assign(view.streamPicker, { value: view.stream?.name, hidden: names.length < 2 });
    if (known.status && !isPolling) poll(signal, () => view.refresh());
    isPolling = !!known.status;
  });
}
