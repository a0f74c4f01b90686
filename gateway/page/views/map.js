// The city, with the top routes as arcs and the top areas as squares.

import { change, follow, get, path, poll } from "../api.js";
import { Atlas } from "../atlas.js";
import { address, button, card, dialog, el, show } from "../dom.js";
import { openEditor } from "../editor.js";
import { counted, moment, money } from "../format.js";
import { resultTable } from "../results.js";
import { chooseStream, known, watchStatus } from "../status.js";

/** @import { Box, Point } from "../atlas.js" */
/** @import { Area, Kind, Query, QueryPage, Result, Route, View } from "../types" */

const COLOURS = { routes: "#ffb454", areas: "#ff6b9d" };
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
  body = el("div");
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
    show(this.time, this.query?.state === "paused" ? "paused" : this.result && moment(this.result.time));
    show(
      this.body,
      resultTable(this.kind, this.result, (index) => ({ onmouseenter: stress(index), onmouseleave: stress(-1) })),
    );
    this.atlas.redraw();
  }

  get metres() {
    return this.query?.cells?.metres ?? 0;
  }

  /** @param {string} cell @returns {Point} */
  centre(cell) {
    const [x, y] = cell.split(".").map((index) => (Number(index) - 1) * this.metres);
    return [x, y];
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const [within, rows] = [this.query?.cells?.within, this.result?.rows ?? []];
    if (!this.metres) return;
    const edges = within?.map((index, corner) => (index - (corner < 2 ? 1.5 : 0.5)) * this.metres);
    if (edges) this.atlas.outline(pen, /** @type {Box} */ (edges), COLOURS[this.kind]);
    // The best is drawn last, on top.
    for (const [index, row] of [...rows.entries()].reverse()) {
      const colour = index === this.stressed ? "#fff" : COLOURS[this.kind];
      Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineCap: "round" });
      const [x, y] =
        this.kind === "routes" ? this.drawRoute(pen, row, row.trips / rows[0].trips) : this.drawArea(pen, row);
      if (index >= 10 && index !== this.stressed) continue;
      Object.assign(pen, {
        textAlign: "center",
        textBaseline: "middle",
        strokeStyle: "#07111c",
        lineWidth: 3,
        lineJoin: "round",
      });
      pen.strokeText(`${index + 1}`, x, y);
      pen.fillText(`${index + 1}`, x, y);
    }
  }

  /** Gives the place of its label. @param {CanvasRenderingContext2D} pen @param {Route} route @param {number} weight */
  drawRoute(pen, route, weight) {
    const [[x, y], [toX, toY]] = [route.from, route.to].map((cell) => this.atlas.toScreen(this.centre(cell)));
    const length = Math.hypot(toX - x, toY - y);
    // It bows to its left, so that a route and its reverse stay apart. One within a cell is a loop.
    const [outX, outY] = length ? [(toY - y) / length, (x - toX) / length] : [0, -1];
    const [bow, spread] = [length ? Math.max(0.35 * length, 22) : 34, length ? 0 : 24];
    const controls = [
      x + (toX - x) / 4 + outX * bow - spread,
      y + (toY - y) / 4 + outY * bow,
      toX - (toX - x) / 4 + outX * bow + spread,
      toY - (toY - y) / 4 + outY * bow,
    ];
    const arc = new Path2D(`M${x} ${y}C${controls.join(" ")} ${toX} ${toY}`);
    const [colour, width] = [pen.strokeStyle, 1 + 2 * weight];
    Object.assign(pen, { strokeStyle: "#07111cb0", lineWidth: width + 2.5 }).stroke(arc);
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke(arc);
    const angle = Math.atan2(toY - controls[3], toX - controls[2]);
    const barbs = [-0.45, 0.45].map(
      (turn) => `L${toX - 10 * Math.cos(angle + turn)} ${toY - 10 * Math.sin(angle + turn)}`,
    );
    pen.fill(new Path2D(`M${toX} ${toY}${barbs.join("")}z`));
    return [(x + toX) / 2 + outX * (0.75 * bow + 9), (y + toY) / 2 + outY * (0.75 * bow + 9)];
  }

  /** @param {CanvasRenderingContext2D} pen @param {Area} area */
  drawArea(pen, area) {
    const [[x, y], side] = [this.atlas.toScreen(this.centre(area.cell)), Math.max(this.metres * this.atlas.scale, 8)];
    Object.assign(pen, { lineWidth: 2 }).strokeRect(x - side / 2, y - side / 2, side, side);
    return [x + side / 2 + 9, y];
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
    for (const ranking of rankings.toReversed()) ranking.draw(pen);
  };
  atlas.explain = (place) => rankings.flatMap((ranking) => ranking.explain(place));
  atlas.element.append(streams);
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
