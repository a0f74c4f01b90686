// Shows the view that the address names, and whether the cluster is in reach.

import { brief } from "./format.js";
import { keepStatus, known, watchStatus } from "./status.js";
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

const [root, pulse, trouble] = ["view", "pulse", "trouble"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);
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
watchStatus(always, () => {
  const rate = known.history.at(-1)?.events;
  pulse.dataset.state = known.trouble ? "lost" : known.status ? "live" : "connecting";
  pulse.textContent = known.trouble
    ? "Disconnected"
    : !known.status
      ? "Connecting"
      : rate
        ? `${brief(rate)} events/s`
        : "Live";
  const warning = known.trouble && `Disconnected: ${known.trouble}. Trying again; what you see may be out of date.`;
  if (trouble.textContent !== warning) trouble.textContent = warning;
  trouble.hidden = !warning;
  root.classList.toggle("stale", !!warning);
});
keepStatus(always);
addEventListener("hashchange", navigate);
navigate();
