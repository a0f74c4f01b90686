// Shows the view that the address names.

import { keepHeader } from "./header.js";
import { keepStatus } from "./status.js";
import { clusterView } from "./views/cluster.js";
import { mapView } from "./views/map.js";
import { queriesView } from "./views/queries.js";
import { queryView } from "./views/query.js";
import { streamsView } from "./views/streams.js";

/** @import { View } from "./types" */

/** Each with the tab that it is under. @type {Map<string, [View, string]>} */
const VIEWS = new Map([
  ["map", [mapView, "Map"]],
  ["queries", [queriesView, "Queries"]],
  ["query", [queryView, "Queries"]],
  ["streams", [streamsView, "Streams"]],
  ["cluster", [clusterView, "Cluster"]],
]);

const root = /** @type {HTMLElement} */ (document.getElementById("view"));
let current = new AbortController();

function navigate() {
  const [name, parameters] = location.hash.slice(2).split("?");
  const [view, tab] = VIEWS.get(name) ?? [mapView, "Map"];
  current.abort();
  current = new AbortController();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.textContent === tab ? "page" : null;
  document.title = `${tab} · gridtide`;
  const hadFocus = root.contains(document.activeElement);
  root.replaceChildren();
  view(root, new URLSearchParams(parameters), current.signal);
  if (hadFocus) root.focus({ preventScroll: true });
}

const always = new AbortController().signal;
keepHeader(always);
keepStatus(always);
addEventListener("hashchange", navigate);
navigate();
