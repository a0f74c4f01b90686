// The nodes, how the cluster keeps up, and which worker owns which part of the city.

import { poll } from "../api.js";
import { chart } from "../chart.js";
import { badge, card, el, show, table } from "../dom.js";
import { brief, count, millis, rate } from "../format.js";
import { Atlas } from "../map/atlas.js";
import { Density } from "../map/density.js";
import { chooseStream, known, watchStatus } from "../status.js";

/** @import { ActiveCell, ClusterNode, View } from "../types" */

/** The style sheet has these as `--worker-0` and so on. More workers share them. */
const COLOURS = 8;

/** A worker keeps its colour while others come and go. @type {Map<string, number>} */
const colourNumbers = new Map();

/** @param {ClusterNode} worker */
function colourOf({ id }) {
  if (!colourNumbers.has(id)) colourNumbers.set(id, colourNumbers.size % COLOURS);
  return colourNumbers.get(id) ?? 0;
}

/** @param {ActiveCell} cell */
function ownerOf(cell) {
  return known.status?.nodes[known.status.shard_owners[cell[3]] ?? -1];
}

/** @param {ClusterNode} node @param {Map<string, number>} shares */
function row(node, shares) {
  const isWorker = node.role === "worker";
  const state = !node.alive
    ? "dead"
    : node.drained
      ? "drained"
      : node.draining
        ? "draining"
        : node.leader
          ? "leader"
          : "alive";
  const swatch = el("i", { class: "swatch", "data-colour": isWorker && `${colourOf(node)}` });
  const work = [
    count(node.shards),
    shares.size ? `${Math.round(100 * (shares.get(node.id) ?? 0))}%` : "–",
    rate(known.nodeRates.get(node.id) ?? 0),
  ];
  return [
    el("span", {}, swatch, node.id, el("small", {}, node.address)),
    badge(state),
    ...work.map((figure) => (isWorker ? figure : "")),
  ];
}

/** @type {View} */
export function clusterView(root, parameters, signal) {
  const [atlas, nodes, caption] = [new Atlas(signal), el("div", { id: "nodes" }), el("small")];
  const charts = [
    chart("Throughput", "events", (events) => `${rate(events)}/s`, "#5ad1e6"),
    chart("Longest delay", "delay", millis, "#ffb454"),
    chart("Lag in events", "lag", brief, "#ff6b9d"),
  ];
  const style = getComputedStyle(document.documentElement);
  const palette = Array.from({ length: COLOURS }, (_, number) => style.getPropertyValue(`--worker-${number}`).trim());
  // Neighbours have different owners, whose colours would blur from further away.
  const density = new Density(atlas, 0.12);
  atlas.drawings = () => [density];
  atlas.extent = () => density.extent;
  density.colour = (cell, heat) => {
    const [owner, opacity] = [ownerOf(cell), Math.round(255 * (0.4 + 0.6 * heat))];
    return (owner ? palette[colourOf(owner)] : "#8fa3b8") + opacity.toString(16);
  };
  density.describe = (cell) => [`${ownerOf(cell)?.id ?? "No worker"} has shard ${cell[3]}`];

  function draw() {
    const cells = [...density.cells.values()].map(({ cell }) => cell);
    const shares = new Map();
    const total = cells.reduce((sum, cell) => sum + cell[2], 0);
    for (const cell of cells) shares.set(ownerOf(cell)?.id, (shares.get(ownerOf(cell)?.id) ?? 0) + cell[2] / total);
    const rows = known.status?.nodes.map((node) => row(node, shares)) ?? [];
    show(nodes, table(["Node", "State", "#Shards", "#Trips", "#Updates/s"], rows, "Waiting for the cluster…"));
    for (const { draw } of charts) draw();
    atlas.redraw();
  }

  const columns = el(
    "div",
    { class: "columns" },
    card("Nodes", [], nodes),
    card("Cells by worker", [caption], atlas.element),
  );
  root.append(
    el(
      "div",
      { class: "sheet cluster-view" },
      el("div", { class: "columns" }, ...charts.map(({ element }) => element)),
      columns,
    ),
  );
  watchStatus(signal, draw);
  poll(signal, async () => {
    const stream = chooseStream(parameters.get("stream"))?.name;
    if (!known.status) return;
    await density.load(stream);
    show(atlas.note, "No trips yet that have coordinates.");
    show(caption, stream);
  });
}
