// The list of queries. The server searches and pages it, so its length costs the page nothing.

import { get, poll } from "../api.js";
import { address, badge, button, card, el, show, table, waiting } from "../dom.js";
import { openEditor } from "../editor.js";
import { count } from "../format.js";
import { known } from "../status.js";

/** @import { Query, QueryPage, View } from "../types" */

/** @param {Query} query */
function row({ name, state, streams, lag, query }) {
  const text = query
    .replace(/^\s*(#.*|PREFIX\s+\S*\s*<[^>]*>)/gim, "")
    .replace(/\s+/g, " ")
    .trim();
  const link = el("a", { href: address("query", { name }), class: "term" }, name);
  return [
    link,
    badge(state),
    el("span", { class: "term" }, streams.join(", ")),
    count(lag),
    el("code", { class: "clipped" }, text.slice(0, 200)),
  ];
}

/** @type {View} */
export function queriesView(root, parameters, signal) {
  const search = el("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Name begins with",
    value: parameters.get("prefix"),
  });
  const [list, pager] = [el("div", { id: "queries" }, waiting()), el("footer", { hidden: true })];
  /** The first name of each page up to this one. */
  let firsts = [""];

  /** @param {string[]} wanted */
  function turn(wanted) {
    firsts = wanted;
    refresh().catch(() => {});
  }

  async function refresh() {
    const [asked, prefix] = [firsts, search.value.trim()];
    /** @type {QueryPage} */
    const page = await get("page/queries", { prefix, first: asked.at(-1) ?? "" });
    if (asked !== firsts) return;
    const empty = prefix
      ? "No query's name begins so."
      : "No queries yet. A query stands until it is removed, and answers as events come.";
    show(list, table(["Name", "State", "Reads", "#Lag", "Query"], page.queries.map(row), empty));
    pager.hidden = !page.next && asked.length === 1;
    show(
      pager,
      el("small", {}, `Page ${asked.length} · ${count(known.status?.queries ?? 0)} queries in all`),
      button("Previous", () => turn(asked.slice(0, -1)), { disabled: asked.length === 1 }),
      button("Next", () => turn([...asked, page.next]), { disabled: !page.next }),
    );
  }

  search.oninput = () => {
    history.replaceState(null, "", address("queries", { prefix: search.value }));
    turn([""]);
  };
  const create = () => openEditor((name) => location.assign(address("query", { name })));
  root.append(
    el(
      "div",
      { class: "sheet" },
      card("Queries", [search, button("New query", create, { class: "primary" })], list, pager),
    ),
  );
  poll(signal, refresh);
}
