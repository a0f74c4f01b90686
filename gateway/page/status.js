// The cluster's status, which every view shares, and its history since the page was opened.

import { get, poll, Refusal } from "./api.js";
import { messageOf } from "./dom.js";

/** @import { Status, Stream } from "./types" */
/** @typedef {{at: number, events: number | null, lag: number | null, delay: number | null}} Sample */

export const HISTORY_MS = 180_000;

export const known = {
  /** @type {Status | null} */
  status: null,
  /** Why the status is out of date, if it is. */
  trouble: "",
  isRefused: false,
  /** Per second: events by stream, and messages by node. @type {Map<string, number>} */
  streamRates: new Map(),
  /** @type {Map<string, number>} */
  nodeRates: new Map(),
  /** @type {Sample[]} */
  history: [],
};

const changes = new EventTarget();
let knownAt = 0;

/** Calls `listener` now and after every attempt to get the status. @param {AbortSignal} signal @param {() => void} listener */
export function watchStatus(signal, listener) {
  changes.addEventListener("change", listener, { signal });
  listener();
}

/** @param {[string, number][]} before @param {[string, number][]} now @param {number} seconds */
function rates(before, now, seconds) {
  const earlier = new Map(before);
  return new Map(now.map(([name, total]) => [name, Math.max(0, total - (earlier.get(name) ?? total)) / seconds]));
}

/** @param {Sample} sample */
function record(sample) {
  known.history = [...known.history.filter(({ at }) => sample.at - at <= HISTORY_MS), sample];
  changes.dispatchEvent(new Event("change"));
}

export async function refreshStatus() {
  /** @type {Status} */
  const status = await get("page/status");
  const [before, at] = [known.status ?? status, performance.now()];
  const seconds = Math.max(at - knownAt, 100) / 1000;
  /** @type {(of: Status) => [string, number][]} */
  const accepted = (of) => of.streams.filter(({ leader }) => leader).map((stream) => [stream.name, stream.accepted]);
  /** @type {(of: Status) => [string, number][]} */
  const messages = (of) => of.nodes.map((node) => [node.id, node.messages]);
  known.streamRates = rates(accepted(before), accepted(status), seconds);
  known.nodeRates = rates(messages(before), messages(status), seconds);
  const events = known.status && [...known.streamRates.values()].reduce((sum, rate) => sum + rate, 0);
  Object.assign(known, { status, trouble: "", isRefused: false });
  knownAt = at;
  record({ at, events, lag: Math.max(0, ...status.streams.map(({ lag }) => lag)), delay: status.delay_ms });
}

/** @param {AbortSignal} signal */
export function keepStatus(signal) {
  poll(signal, refreshStatus, (error) => {
    [known.trouble, known.isRefused] = [messageOf(error), error instanceof Refusal];
    record({ at: performance.now(), events: null, lag: null, delay: null });
  });
}

/** The stream with that name, or else the one most likely to have trips. @param {string | null} name */
export function chooseStream(name) {
  const streams = known.status?.streams ?? [];
  return streams.find((stream) => stream.name === (name ?? "trips")) ?? streams.at(0);
}

/** @param {string | undefined} name of a stream */
export function timezoneOf(name) {
  return known.status?.streams.find((stream) => stream.name === name)?.settings.timezone ?? "UTC";
}

/** Whether a stream has trips, or may yet get them. @param {Stream | undefined} stream */
export function hasTrips(stream) {
  return !stream?.columns.length || stream.columns.some(({ name }) => name === "dropoff_datetime");
}
