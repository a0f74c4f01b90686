// A result as a table.

import { el, table } from "./dom.js";
import { amount, count, plain, shortened } from "./format.js";

/** @import { Area, Kind, Plain, Result, Route, Term } from "./types" */

const SHOWN_ROWS = 200;

/**
 * Whether a row is SQL's, with plain values. A graph query's has an object for each term.
 * @param {unknown} row
 */
function isPlain(row) {
  return Object.values(/** @type {object} */ (row)).some((value) => value === null || typeof value !== "object");
}

/** A zone by its name, if it has one. @param {string} cell @param {string | null | undefined} name */
function placeCell(cell, name) {
  return name ? el("span", { class: "term", title: `Zone ${cell}` }, name) : cell;
}

/** @param {Term | undefined} term */
function termCell(term) {
  if (!term) return "";
  const text = shortened(term.value);
  const language = term["xml:lang"] && el("small", {}, ` @${term["xml:lang"]}`);
  return el(
    "span",
    { class: `term ${term.type}`, title: term.datatype },
    term.type === "bnode" ? `_:${text}` : text,
    language,
  );
}

/**
 * @param {Kind | undefined} kind unset for SQL or a graph query
 * @param {Omit<Result, "time"> | null} result
 * @param {{ofRow?: Parameters<typeof table>[3], timezone?: string, most?: number}} options
 */
export function resultTable(kind, result, { ofRow, timezone, most = SHOWN_ROWS } = {}) {
  if (result?.boolean !== undefined) return el("p", { class: "figure" }, String(result.boolean));
  const [all, empty] = [result?.rows ?? [], result ? "No rows." : "No result yet."];
  const rows = all.slice(0, most);
  /** @type {[string[], (string | Node)[][]]} */
  let content;
  if (kind === "routes") {
    const routes = /** @type {Route[]} */ (rows);
    content = [
      ["#", "From", "To", "#Trips"],
      routes.map(({ from, to, from_name, to_name, trips }, index) => [
        `${index + 1}`,
        placeCell(from, from_name),
        placeCell(to, to_name),
        count(trips),
      ]),
    ];
  } else if (kind === "areas") {
    const areas = /** @type {Area[]} */ (rows);
    const width = areas.at(0)?.profitability === undefined ? 3 : 5;
    /** @type {(area: Area, index: number) => (string | Node)[]} */
    const cells = (area, index) => [
      `${index + 1}`,
      placeCell(area.cell, area.name),
      amount(area.median_profit),
      `${area.empty_taxis}`,
      amount(area.profitability),
    ];
    content = [
      ["#", areas.at(0)?.cell.includes(".") ? "Cell" : "Zone", "#Median", "#Empty taxis", "#Per taxi"].slice(0, width),
      areas.map((area, index) => cells(area, index).slice(0, width)),
    ];
  } else if (rows.some(isPlain)) {
    const records = /** @type {Record<string, Plain>[]} */ (rows);
    const names = Object.keys(records[0] ?? {});
    /** @type {(name: string) => boolean} */
    const hasFigures = (name) => records.some((row) => typeof row[name] === "number");
    content = [
      // A heading that begins with `#` is a column of figures, so a name's own must not come first.
      names.map((name) => (hasFigures(name) ? `#${name}` : name.replace(/^#/, " #"))),
      records.map((row) => names.map((name) => plain(row[name], timezone))),
    ];
  } else {
    const solutions = /** @type {Record<string, Term>[]} */ (rows).map((row) => new Map(Object.entries(row)));
    const variables = [...new Set(solutions.flatMap((row) => [...row.keys()]))];
    content = [
      variables.map((name) => `?${name}`),
      solutions.map((row) => variables.map((name) => termCell(row.get(name)))),
    ];
  }
  const more =
    all.length > rows.length && el("p", { class: "empty" }, `and ${count(all.length - rows.length)} more rows`);
  return el("div", {}, table(...content, empty, ofRow), more);
}
