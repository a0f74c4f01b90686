// Numbers and times for people.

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

/** @param {number | undefined} dollars */
export const money = (dollars) => (dollars === undefined ? "" : `$${dollars.toFixed(2)}`);

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${brief(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} value */
export const millis = (value) => (value < 1000 ? `${brief(value)} ms` : `${brief(value / 1000)} s`);

/** @param {string | null} time in RFC 3339 */
export const moment = (time) => (time ? `${time.slice(0, 10)} ${time.slice(11, 19)} UTC` : "–");
