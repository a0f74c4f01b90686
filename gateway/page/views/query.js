// One query: its newest result, its text, its plan and its observers.

import { change, follow, get, path, poll } from "../api.js";
import { connectorCard } from "../connectors.js";
import { address, badge, button, card, dialog, el, facts, messageOf, show, waiting } from "../dom.js";
import { counted, moment } from "../format.js";
import { resultTable } from "../results.js";
import { timezoneOf } from "../status.js";

/** @import { Query, Result, View } from "../types" */

/** @param {Query} query */
function presetOf({ drawing }) {
  return drawing?.kind === "routes" || drawing?.kind === "areas" ? drawing.kind : undefined;
}

/** @type {View} */
export function queryView(root, parameters, signal) {
  const name = parameters.get("name") ?? "";
  const [target, head, problem] = [
    path("queries", name),
    el("div", {}, card(name, [], waiting())),
    el("p", { class: "problem", role: "alert" }),
  ];
  const [results, time, text, plan] = [el("div", { id: "results" }), el("small"), el("pre"), el("pre", { id: "plan" })];
  const observers = connectorCard("observer", target);
  const details = el(
    "div",
    { class: "stack", hidden: true },
    card("Live result", [time], results),
    el("div", { class: "columns" }, card("Text", [], text), card("Plan", [], plan)),
    observers.element,
  );
  /** @type {AbortController | null} */
  let following = null;
  let hasRows = false;
  let isRemoving = false;
  /** @type {Promise<unknown>} */
  let refreshing = Promise.resolve();

  /** The next refresh follows it again, if it is still there. */
  function stopFollowing() {
    following?.abort();
    following = null;
  }

  /** @param {string} action */
  async function act(action) {
    show(problem);
    await change("POST", target, { action })
      .then(refresh)
      .catch((error) => show(problem, messageOf(error)));
  }

  function remove() {
    const warning = el("p", { class: "term" }, `${name} goes for good, with its results and its observers.`);
    dialog("Remove this query?", "Remove", [warning], async () => {
      // No request may find it gone halfway.
      isRemoving = true;
      await refreshing.catch(() => {});
      stopFollowing();
      await change("DELETE", target).catch((error) => {
        isRemoving = false;
        throw error;
      });
      location.hash = "#/queries";
    });
  }

  /** @param {Query} query */
  function showHead(query) {
    const isStopped = ["paused", "failed"].includes(query.state);
    const place = { stream: query.streams[0], [presetOf(query) ?? "layer"]: name };
    const onMap = query.drawing && el("a", { href: address("map", place) }, "Show on the map");
    const tools = [
      badge(query.state),
      el("span", { class: "spacer" }),
      onMap,
      button(isStopped ? "Resume" : "Pause", () => act(isStopped ? "restart" : "pause")),
      button("Remove", remove),
    ];
    const about = facts([
      ["Reads", query.streams.join(", ")],
      ["Makes", query.into],
      ["Lag", counted(query.lag, "event")],
      ["Waits for", query.waits_for],
    ]);
    const failure = query.failure && el("p", { class: "problem" }, query.failure);
    const warnings = (query.warnings ?? []).map((warning) => el("p", { class: "warning" }, `Warning: ${warning}`));
    show(head, card(name, tools, about, failure, ...warnings));
  }

  /** @param {Query} query @param {Result} result */
  function showResult(query, result) {
    // What ISTREAM gave a moment ago would flash by, so it stays until there is more.
    const timezone = timezoneOf(query.streams[0]);
    const isEmpty = !presetOf(query) && result.rows?.length === 0;
    if (isEmpty && hasRows)
      return show(time, `${time.textContent?.split(" · ")[0]} · no rows at ${moment(result.time, timezone)}`);
    hasRows = !isEmpty;
    show(time, moment(result.time, timezone));
    show(results, resultTable(presetOf(query), result, { timezone }));
  }

  async function refresh() {
    /** @type {Query | null} */
    const query = await get("page/query", { name });
    // One that was replaced may have rows of another kind.
    const isOther = query?.query !== text.textContent;
    if (isOther || query?.failure) stopFollowing();
    if (isOther) {
      hasRows = false;
      show(time);
      show(results, resultTable(undefined, null));
    }
    details.hidden = !query;
    if (!query) return show(head, card(name, [], el("p", { class: "empty" }, "There is no such query.")));
    showHead(query);
    show(text, query.query);
    show(plan, query.plan);
    if (!following && !query.failure) {
      following = new AbortController();
      follow(name, "includeEmpty", AbortSignal.any([signal, following.signal]), (result) => showResult(query, result));
    }
    await observers.refresh();
  }

  root.append(el("div", { class: "sheet" }, el("a", { href: "#/queries" }, "← All queries"), head, problem, details));
  poll(signal, () => {
    if (!isRemoving) refreshing = refresh();
    return refreshing;
  });
}
