// Numbers and times for people.

/** @import { Plain } from "./types" */

const SHOWN_CHARACTERS = 500;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$/;
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => whole.format(value);

/** @param {number} value */
export const brief = (value) => compact.format(value);

/** It is measured over about a second, so decimals would be noise. @param {number} value */
export const rate = (value) => brief(value < 1 ? Math.round(value * 10) / 10 : Math.round(value));

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** The data does not say in which currency. @param {number | undefined} money */
export const amount = (money) => money?.toFixed(2) ?? "";

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${brief(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} value */
export const millis = (value) => (value < 1000 ? `${brief(value)} ms` : `${brief(value / 1000)} s`);

/** Making a format takes long. @type {Map<string, Intl.DateTimeFormat>} */
const clocks = new Map();

/** A zone that this browser does not know is shown as UTC, and says so. @param {string} timeZone @returns {Intl.DateTimeFormat} */
function clockOf(timeZone) {
  const two = "2-digit";
  const fields = /** @type {const} */ ({ year: "numeric", month: two, day: two, hour: two, minute: two, second: two });
  try {
    return new Intl.DateTimeFormat("en", { ...fields, hourCycle: "h23", timeZoneName: "short", timeZone });
  } catch {
    return clockOf("UTC");
  }
}

/** @param {string | null} time in RFC 3339 @param {string} timezone */
export function moment(time, timezone) {
  const date = new Date(time ?? "");
  if (Number.isNaN(date.getTime())) return time ?? "–";
  const clock = clocks.get(timezone) ?? clockOf(timezone);
  clocks.set(timezone, clock);
  const parts = Object.fromEntries(clock.formatToParts(date).map(({ type, value }) => [type, value]));
  return `${parts.year}-${parts.month}-${parts.day} ${parts.hour}:${parts.minute}:${parts.second} ${parts.timeZoneName}`;
}

/** @param {string} text */
export function shortened(text) {
  return text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
}

/** A value of SQL. With `timezone`, a timestamp is shown in that. @param {Plain | undefined} value @param {string} [timezone] */
export function plain(value, timezone) {
  if (typeof value === "number" && Math.abs(value) >= 0.01) return String(Number(value.toFixed(6)));
  if (timezone && typeof value === "string" && TIMESTAMP.test(value)) return moment(value, timezone);
  return shortened(String(value ?? ""));
}
