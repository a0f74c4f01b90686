// Streams with their rejections and bindings, the tables and the static graphs.

import { change, get, MAX_UPLOAD_BYTES, path, poll } from "../api.js";
import { connectorCard } from "../connectors.js";
import { address, button, card, choice, dialog, el, facts, field, show, table, waiting } from "../dom.js";
import { bytes, count, moment, rate } from "../format.js";
import { chooseStream, known, refreshStatus, timezoneOf, watchStatus } from "../status.js";
import { tablesCard } from "../tables.js";

/** @import { Activity, Graph, RejectedEvent, Stream, View } from "../types" */

function createStream() {
  const input = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    el("input", { name, placeholder, spellcheck: "false" });
  const fields = [
    field("Name or IRI", el("input", { name: "name", required: true, spellcheck: "false" })),
    field(
      "Time events",
      choice("time", [
        ["data", "By their own times"],
        ["arrival", "By their arrival"],
      ]),
    ),
    field("Lateness", input("lateness", "0"), "How far out of order events may be, such as 30s."),
    field("Time zone", input("timezone", "UTC"), "Of times that are written without one."),
    field("Grid", input("grid", "new-york"), "For trips: new-york, zones, or LAT,LON,KM."),
    field("Zones", input("zones", "zones.LocationID"), "For trips with zones: a table, and its column of their ids."),
  ];
  dialog("New stream", "Create", fields, async ({ name, ...settings }) => {
    await change("PUT", `${path("streams", name)}?${new URLSearchParams(settings)}`);
    await refreshStatus();
    location.hash = address("streams", { name });
  });
}

/** @param {() => Promise<void>} refresh */
function uploadGraph(refresh) {
  const file = el("input", { type: "file", required: true });
  const fields = [
    field(
      "IRI",
      el("input", { name: "iri", required: true, placeholder: "urn:example:city", spellcheck: "false" }),
      "Queries name it in FROM. A graph with this IRI is replaced.",
    ),
    field("File", file, "Turtle, N-Triples, RDF/XML, JSON-LD or RDF/JSON, in UTF-8."),
  ];
  dialog("Upload a static graph", "Upload", fields, async ({ iri }) => {
    const [chosen] = file.files ?? [];
    if (chosen.size > MAX_UPLOAD_BYTES)
      throw new Error(`The page takes up to ${bytes(MAX_UPLOAD_BYTES)}. Use "gridtide graph put" for more.`);
    const serialization = new TextDecoder("utf-8", { fatal: true }).decode(await chosen.arrayBuffer());
    await change("POST", "kb", { action: "put", iri, serialization }).then(refresh);
  });
}

/** @param {Stream} stream */
function streamRow({ name, clock, accepted, rejected, lag, settings }) {
  const link = el("a", { href: address("streams", { name }), class: "term" }, name);
  const total = Object.values(rejected).reduce((sum, events) => sum + events, 0);
  return [
    link,
    moment(clock, settings.timezone),
    rate(known.streamRates.get(name) ?? 0),
    count(accepted),
    count(total),
    count(lag),
  ];
}

/** @param {RejectedEvent} event @param {string} timezone */
function rejectedRow({ reason, arrived_at, time, clock, producer, detail }, timezone) {
  const times = time ? `, at ${moment(time, timezone)} with the clock at ${moment(clock, timezone)}` : "";
  // An event that could be read is known only by its place among its producer's.
  const example = detail.replace(/^its event (\d+)/, "event $1 of its producer") + times;
  return [reason, moment(arrived_at, timezone), el("span", { class: "term", title: producer }, example)];
}

/** @param {Stream} stream */
function streamDetails(stream) {
  const [about, counts, examples] = [el("div"), el("div"), el("div", { id: "rejected" }, waiting())];
  const bindings = connectorCard("binding", path("streams", stream.name));
  return {
    name: stream.name,
    elements: [card(stream.name, [], about), card("Rejected events", [], counts, examples), bindings.element],
    /** @param {Stream} stream */
    show({ clock, settings, leader, replicas, log_bytes, held, waits_for, rejected, lateness_needed }) {
      const log = `${bytes(log_bytes)}, kept for ${settings.retain_for}`;
      show(
        about,
        facts([
          ["Clock", moment(clock, settings.timezone)],
          ["Timed by", settings.time],
          ["Lateness", settings.lateness],
          ["Time zone", settings.timezone],
          ["Grid", settings.grid],
          ["Zones", settings.zones],
          ["Held back", waits_for ? `${count(held)}, for ${waits_for}` : count(held)],
          ["Leader", leader ?? "none"],
          ["Copies", `${replicas.length}`],
          ["Log", log],
        ]),
      );
      /** @type {[string, string][]} */
      const reasons = Object.entries(rejected).map(([reason, events]) => [reason, count(events)]);
      show(counts, facts([...reasons, ["Lateness that would keep all", lateness_needed]]));
    },
    async refresh() {
      /** @type {Activity} */
      const activity = await get("page/activity", { stream: stream.name });
      const rows = activity.rejected.map((event) => rejectedRow(event, timezoneOf(stream.name)));
      show(examples, table(["Reason", "Arrived", "Example"], rows, "No recent examples."));
      await bindings.refresh();
    },
  };
}

/** @type {View} */
export function streamsView(root, parameters, signal) {
  const [list, chosen, graphs] = [
    el("div", { id: "streams" }, waiting()),
    el("div", { class: "stack" }),
    el("div", { id: "graphs" }, waiting()),
  ];
  /** @type {ReturnType<typeof streamDetails> | undefined} */
  let details;

  async function refreshGraphs() {
    /** @type {Graph[]} */
    const all = await get("page/graphs");
    const rows = all.map((graph) => [
      el("span", { class: "term" }, graph.iri),
      count(graph.triples),
      bytes(graph.bytes),
    ]);
    show(
      graphs,
      table(["IRI", "#Triples", "#Size"], rows, "None. Graph queries can join streams with static knowledge."),
    );
  }

  watchStatus(signal, () => {
    if (!known.status) return;
    const [streams, stream] = [known.status.streams, chooseStream(parameters.get("name"))];
    const headings = ["Name", "Clock", "#Events/s", "#Accepted", "#Rejected", "#Lag"];
    const empty = "No streams yet. One comes into being when a query or a producer first names it.";
    show(
      list,
      table(headings, streams.map(streamRow), empty, (index) => ({
        "aria-current": streams[index] === stream && "true",
      })),
    );
    if (stream?.name !== details?.name) {
      details = stream && streamDetails(stream);
      chosen.replaceChildren(...(details?.elements ?? []));
      details?.refresh().catch(() => {});
    }
    if (stream) details?.show(stream);
  });
  const tables = tablesCard();
  const upload = button("Upload a graph", () => uploadGraph(refreshGraphs));
  root.append(
    el(
      "div",
      { class: "sheet" },
      card("Streams", [button("New stream", createStream, { class: "primary" })], list),
      chosen,
      tables.element,
      card("Static graphs", [upload], graphs),
    ),
  );
  poll(signal, () => Promise.all([tables.refresh(), refreshGraphs(), details?.refresh()]));
}
