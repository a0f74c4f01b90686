// Searches all queries for those that the map can draw.

import { get } from "../api.js";
import { button, dialog, el, field, messageOf, show, waiting } from "../dom.js";

/** @import { Offers } from "../types" */

/** @param {(name: string) => Promise<unknown>} put brings a query onto the map */
export function openFinder(put) {
  const search = el("input", {
    type: "search",
    name: "name",
    required: true,
    autocomplete: "off",
    spellcheck: "false",
  });
  const found = el("div", { class: "found" }, waiting());

  async function find() {
    const prefix = search.value.trim();
    /** @type {Offers} */
    const { layers, routes, areas } = await get("page/offers", { prefix });
    if (prefix !== search.value.trim()) return;
    const choose = (/** @type {string} */ name) => () => {
      search.value = name;
      search.form?.requestSubmit();
    };
    const offers = [...layers, ...routes, ...areas].map((name) => button(name, choose(name), { class: "link" }));
    show(found, ...offers, !offers.length && el("p", { class: "empty" }, "No query with a place has such a name."));
  }

  search.oninput = () => find().catch((error) => show(found, el("p", { class: "problem" }, messageOf(error))));
  const hint = "A place is a cell, a hexagon, a zone, a table's region, or a longitude with its latitude.";
  dialog("Show a query on the map", "Show", [field("Name begins with", search, hint), found], ({ name }) =>
    put(name.trim()),
  );
  search.dispatchEvent(new Event("input"));
}
