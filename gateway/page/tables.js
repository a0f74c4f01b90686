// The list of static tables, with the forms that upload and remove one.

import { change, get, MAX_UPLOAD_BYTES, path } from "./api.js";
import { address, button, card, dialog, el, field, show, table, waiting } from "./dom.js";
import { bytes, count } from "./format.js";

/** @import { Table } from "./types" */

export function tablesCard() {
  const list = el("div", { id: "tables" }, waiting());
  const warnings = el("div");

  function upload() {
    const file = el("input", { type: "file", required: true });
    const name = el("input", { name: "name", required: true, placeholder: "zones", spellcheck: "false" });
    const fields = [
      field("Name", name, "Queries name it in JOIN. A table with this name is replaced."),
      field("File", file, "GeoJSON, CSV or Parquet, with any shapes in longitude and latitude."),
    ];
    dialog("Upload a table", "Upload", fields, async ({ name }) => {
      const [chosen] = file.files ?? [];
      if (chosen.size > MAX_UPLOAD_BYTES)
        throw new Error(`The page takes up to ${bytes(MAX_UPLOAD_BYTES)}. Use "gridtide table put" for more.`);
      /** @type {{warnings: string[]}} */
      const answer = await change("PUT", path("tables", name), chosen);
      show(warnings, ...answer.warnings.map((warning) => el("p", { class: "warning" }, `Warning: ${warning}`)));
      await refresh();
    });
  }

  /** @param {string} name */
  function remove(name) {
    const warning = el("p", { class: "term" }, `${name} goes for good.`);
    dialog("Remove this table?", "Remove", [warning], () => change("DELETE", path("tables", name)).then(refresh));
  }

  /** @param {Table} described */
  function row({ name, rows, columns, has_shapes, has_places, bytes: size }) {
    const names = [...columns.map((column) => column.name), ...(has_shapes ? ["geometry"] : [])];
    return [
      has_places
        ? el("a", { href: address("map", { table: name }), class: "term" }, name)
        : el("span", { class: "term" }, name),
      count(rows),
      bytes(size),
      el("code", { class: "clipped" }, names.join(", ")),
      button("Remove", () => remove(name), { class: "link" }),
    ];
  }

  async function refresh() {
    /** @type {Table[]} */
    const tables = await get("page/tables");
    const empty = "None. SQL joins streams with tables, by a key or by place.";
    show(list, table(["Name", "#Rows", "#Size", "Columns", ""], tables.map(row), empty));
  }

  return { element: card("Tables", [button("Upload a table", upload)], list, warnings), refresh };
}
