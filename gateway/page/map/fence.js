// Stores a polygon that the user has drawn, and offers the queries that watch it.

import { change, path } from "../api.js";
import { dialog, el, field } from "../dom.js";
import { unproject } from "./projection.js";

/** @import { Example } from "../editor.js" */
/** @import { Point, Stream } from "../types" */

/** @param {Point[]} corners @param {(table: string) => void} stored */
export function storeFence(corners, stored) {
  const fields = [
    field("Name", el("input", { name: "name", required: true, autocomplete: "off" }), "Results call the fence so."),
    field(
      "Table",
      el("input", { name: "table", required: true, value: "fences", spellcheck: "false" }),
      "The fence becomes a further row of it. Queries that read the table see it at once.",
    ),
  ];
  dialog("New fence", "Save", fields, async ({ name, table }) => {
    const ring = [...corners, corners[0]].map((corner) =>
      unproject(corner).map((degrees) => Number(degrees.toFixed(6))),
    );
    const feature = { type: "Feature", properties: { name }, geometry: { type: "Polygon", coordinates: [ring] } };
    await change("POST", path("tables", table), JSON.stringify(feature));
    stored(table);
  });
}

/** @param {string} name */
const quoted = (name) => (/^[a-z_]\w*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`);

/** The columns that most likely say who is where. A trip's place is its end, which comes last. @param {Stream} stream */
function trackedColumns({ columns }) {
  const numbers = columns.filter(({ type }) => type === "number").map(({ name }) => name);
  const lon = numbers.findLast((name) => /(lon|lng|long|longitude)$/i.test(name));
  const lat = numbers.findLast((name) => /(lat|latitude)$/i.test(name));
  const key = columns.find(({ type }) => type === "text") ?? columns.find(({ name }) => /id$/i.test(name));
  return lon && lat && key ? [key.name, lon, lat].map(quoted) : null;
}

/** @param {string} table @param {Stream[]} streams @returns {Example[]} */
export function fenceExamples(table, streams) {
  return streams.flatMap((stream) => {
    const [key, lon, lat] = trackedColumns(stream) ?? [];
    if (!key) return [];
    const source = /^\w+$/.test(stream.name) ? stream.name : `<${stream.name}>`;
    const crossings = `crossings(stream=${source}, key=${key}, lon=${lon}, lat=${lat}, regions=${table})`;
    const counts = `SELECT ${quoted(table)}.name AS fence, count(*) AS events
FROM ${quoted(stream.name)} [RANGE 15m STEP 1m]
JOIN ${quoted(table)} ON ST_Covers(${quoted(table)}.geometry, ST_Point(${lon}, ${lat}))
GROUP BY fence`;
    return [
      { title: `${stream.name}: who enters and leaves`, name: `${table}-crossings`, text: crossings },
      { title: `${stream.name}: events in each fence`, name: `${table}-events`, text: counts },
    ];
  });
}
