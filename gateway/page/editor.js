// The form that registers a query. It checks the text as it is typed, and marks a mistake at its place.

import { change, get, path } from "./api.js";
import { address, button, choice, dialog, el, field, messageOf, show } from "./dom.js";

/** @import { Mistake, Query } from "./types" */
/** @typedef {{title: string, name: string, text: string}} Example */

const CHECK_AFTER_MS = 300;

/** @type {Example[]} */
const EXAMPLES = [
  { title: "The ten most frequent routes", name: "busy-routes", text: "routes(k=10, window=30m)" },
  {
    title: "The ten most profitable areas",
    name: "best-areas",
    text: "areas(k=10, profit_window=15m, empty_window=30m)",
  },
  {
    title: "The best areas near Times Square",
    name: "near-times-square",
    text: "areas(k=5, near=40.758:-73.9855, radius=2km)",
  },
  {
    title: "SQL: revenue by hexagon",
    name: "revenue",
    text: `SELECT h3(pickup_longitude, pickup_latitude, 8) AS cell, sum(total_amount) AS revenue, count(*) AS trips
FROM trips [RANGE 15m STEP 1m]
WHERE pickup_latitude <> 0
GROUP BY cell
ORDER BY revenue DESC
LIMIT 10`,
  },
  {
    title: "SQL: where each taxi last stopped",
    name: "taxis",
    text: `SELECT medallion, dropoff_longitude, dropoff_latitude, total_amount
FROM trips [LATEST BY medallion RANGE 2m STEP 1m]
WHERE dropoff_latitude <> 0`,
  },
  {
    title: "C-SPARQL: tips by means of payment",
    name: "tips",
    text: `PREFIX taxi: <urn:gridtide:taxi#>
SELECT ?payment (COUNT(*) AS ?trips) (SUM(?tip) AS ?tips)
FROM STREAM <trips> [RANGE 30m STEP 1m]
WHERE { ?trip taxi:payment_type ?payment ; taxi:tip_amount ?tip }
GROUP BY ?payment
ORDER BY DESC(?trips)`,
  },
  {
    title: "RSP-QL: each large fare, once",
    name: "large-fares",
    text: `PREFIX taxi: <urn:gridtide:taxi#>
REGISTER ISTREAM <large-fares> AS
SELECT ?cell ?fare
FROM NAMED WINDOW <recent> ON <trips> [RANGE PT10M STEP PT1M]
WHERE {
  WINDOW <recent> { ?trip taxi:pickup_cell ?cell ; taxi:fare_amount ?fare }
  FILTER (?fare > 60)
}`,
  },
];

/**
 * @param {(name: string) => void} registered
 * @param {Example[]} examples the first is filled in
 */
export function openEditor(registered, examples = EXAMPLES) {
  const name = el("input", { name: "name", required: true, autocomplete: "off", spellcheck: "false" });
  const text = el("textarea", {
    name: "query",
    required: true,
    wrap: "off",
    spellcheck: "false",
    "aria-label": "Query",
    "aria-describedby": "verdict",
  });
  const [gutter, underlay] = [
    el("div", { class: "gutter", "aria-hidden": "true" }),
    el("pre", { "aria-hidden": "true" }),
  ];
  const verdict = el("p", { id: "verdict", "aria-live": "polite" });
  const picker = choice(
    "",
    examples.map(({ title }, index) => [`${index}`, title]),
  );
  let timer = 0;

  /** @param {Mistake | null} mistake */
  function mark(mistake) {
    const lines = text.value.split("\n");
    const [row, column] = [(mistake?.line ?? 0) - 1, (mistake?.column ?? 1) - 1];
    show(gutter, ...lines.map((_, index) => el("div", { class: index === row ? "wrong" : null }, `${index + 1}`)));
    // The server counts characters, and a string counts halves of some.
    const before = [...lines.slice(0, Math.max(row, 0)), [...(lines[row] ?? "")].slice(0, column).join("")].join("\n");
    const word = text.value.slice(before.length).match(/^\S+/)?.[0] ?? " ";
    show(underlay, ...(row < 0 ? [] : [before, el("mark", {}, word)]));
    text.ariaInvalid = String(row >= 0);
    scroll();
    return () => {
      text.focus();
      text.setSelectionRange(before.length, before.length + word.length);
    };
  }

  function scroll() {
    gutter.style.translate = `0 ${-text.scrollTop}px`;
    underlay.style.translate = `${-text.scrollLeft}px ${-text.scrollTop}px`;
  }

  /** Tells whether the query is fine. */
  async function check() {
    clearTimeout(timer);
    const asked = { name: name.value, query: text.value };
    /** @type {Mistake | null} */
    const mistake = await change("POST", "page/check", asked);
    if (asked.name !== name.value || asked.query !== text.value) return false;
    const goThere = mark(mistake);
    const place = mistake?.line
      ? button(`Line ${mistake.line}, column ${mistake.column}`, goThere, { class: "link" })
      : "Name";
    verdict.className = mistake ? "problem" : "fine";
    show(verdict, ...(mistake ? [place, `: ${mistake.problem}`] : ["No mistakes found."]));
    return !mistake;
  }

  /** @param {unknown} error */
  function unchecked(error) {
    verdict.className = "empty";
    show(verdict, `Not checked. ${messageOf(error)}`);
  }

  function edited() {
    mark(null);
    clearTimeout(timer);
    timer = setTimeout(() => check().catch(unchecked), CHECK_AFTER_MS);
  }

  picker.onchange = () => {
    ({ name: name.value, text: text.value } = examples[picker.selectedIndex]);
    edited();
  };
  name.oninput = text.oninput = edited;
  text.onscroll = scroll;
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) text.form?.requestSubmit();
  };
  const fields = [
    el("div", { class: "pair" }, field("Start from", picker), field("Name", name)),
    el("div", { class: "editor" }, gutter, el("div", {}, underlay, text)),
    verdict,
  ];
  dialog("New query", "Register", fields, async () => {
    if (!(await check())) return false;
    await change("PUT", path("queries", name.value), text.value);
    /** @type {Query | null} */
    const query = await get("page/query", { name: name.value });
    // A query's own view shows its warnings.
    if (query?.warnings?.length) location.assign(address("query", { name: name.value }));
    else registered(name.value);
  }).classList.add("wide");
  picker.dispatchEvent(new Event("change"));
}
