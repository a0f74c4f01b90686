// Calls to the gateway. Paths are relative, so that the page works under any prefix of a proxy.

import { messageOf } from "./dom.js";
import { account, askForToken } from "./token.js";

export const MAX_UPLOAD_BYTES = 15_000_000;
const POLL_MS = 1000;
/** A coordinator that has frozen accepts a connection and never answers. */
const PATIENCE_MS = 5000;
/** One failure in a row may be a race with a removal or a failover, which the next round mends. */
const FAILURES_TO_TELL = 3;

/** The server is there, and will not do this for this user. */
export class Refusal extends Error {}

/** Why parts of the view are not kept up to date, by the work that fails. @type {Map<unknown, string>} */
export const setbacks = new Map();

/** @param {string} path @param {RequestInit} request @param {number} [patience] @returns {Promise<Response>} */
async function send(path, request, patience) {
  for (;;) {
    const token = account.token;
    const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
    const signal = patience ? AbortSignal.timeout(patience) : request.signal;
    const response = await fetch(path, { ...request, headers, signal, cache: "no-store" }).catch(() => null);
    if (!response) throw new Error("the coordinator does not answer");
    if (response.ok) return response;
    if (response.status !== 401) {
      // A proxy's answer may be anything.
      const said = await response.json().catch(() => null);
      const reason = typeof said === "string" ? said : `the server answered ${response.status}`;
      throw response.status === 403 ? new Refusal(`Not allowed: ${reason}`) : new Error(reason);
    }
    if (account.token && account.token !== token) continue;
    if (account.hasDeclined && !account.token) throw new Refusal("Not signed in: this cluster needs a token");
    await askForToken();
  }
}

/** @param {string[]} segments */
export const path = (...segments) => segments.map(encodeURIComponent).join("/");

/** @param {string} target @param {Record<string, string>} parameters @returns {Promise<any>} */
export async function get(target, parameters = {}, patience = PATIENCE_MS) {
  return (await send(`${target}?${new URLSearchParams(parameters)}`, {}, patience)).json();
}

/** @param {string} method @param {string} target @param {string | Blob | Record<string, string>} [body] @returns {Promise<any>} */
export async function change(method, target, body) {
  const isFields = typeof body === "object" && !(body instanceof Blob);
  return (await send(target, { method, body: isFields ? JSON.stringify(body) : body })).json();
}

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Does `work` at once and then every second, while the tab is shown. One round ends before the next begins.
 * Work that goes on for long calls `works` once it is under way. Without `failed`, failures go to `setbacks`.
 * @param {AbortSignal} signal @param {(works: () => void) => Promise<unknown>} work
 * @param {(error: unknown) => void} [failed]
 */
export async function poll(signal, work, failed) {
  let failures = 0;
  const works = () => {
    failures = 0;
    setbacks.delete(work);
  };
  /** @param {unknown} error */
  const tell = (error) => {
    if (signal.aborted) return;
    if (error instanceof Refusal) setbacks.set(work, error.message);
    else if (++failures >= FAILURES_TO_TELL) setbacks.set(work, `This view may be out of date: ${messageOf(error)}`);
  };
  signal.addEventListener("abort", works);
  while (!signal.aborted) {
    const pause = sleep(POLL_MS);
    if (!document.hidden) await work(works).then(works, failed ?? tell);
    await pause;
  }
}

/**
 * Gives `take` a query's newest result, at most once for each frame drawn, and connects again whenever it must.
 * @param {string} query @param {string} parameters @param {AbortSignal} signal @param {(result: any) => void} take
 */
export function follow(query, parameters, signal, take) {
  let newest = "";
  signal.addEventListener("abort", () => setbacks.delete(take));
  const draw = () => {
    if (newest && !signal.aborted) take(JSON.parse(newest));
    newest = "";
  };
  poll(signal, async (works) => {
    // A browser has six connections to a server for all its tabs, so a hidden one lets go.
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      const target = `${path("queries", query, "results")}?latest&${parameters}`;
      const response = await send(target, { signal: AbortSignal.any([signal, hidden.signal]) });
      works();
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
        const events = (rest + part.value).split("\n\n");
        rest = events.pop() ?? "";
        const last = events.findLast((event) => /^(id: .*|event: oversize)\ndata: /.test(event));
        if (!last) continue;
        const data = last.slice(last.indexOf("\ndata: ") + 7);
        if (last.startsWith("event: ")) {
          setbacks.set(take, `This view is out of date: ${JSON.parse(data)}`);
          continue;
        }
        setbacks.delete(take);
        if (!newest) requestAnimationFrame(draw);
        newest = data;
      }
    } finally {
      hidden.abort();
    }
  });
}
