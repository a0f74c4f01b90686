// Calls to the gateway. Paths are relative, so that the page works under any prefix of a proxy.

import { dialog, el, field, messageOf } from "./dom.js";

/** @import { Result } from "./types" */

const TOKEN = "gridtide-token";
const POLL_MS = 1000;
/** A coordinator that has frozen accepts a connection and never answers. */
const PATIENCE_MS = 5000;

/** @type {Promise<void> | null} */
let asking = null;

/** All the calls that are refused wait for one answer. */
function askForToken() {
  asking ??= new Promise((resolve) => {
    const hint = sessionStorage.getItem(TOKEN) ? "The last one was refused." : "It is kept until this tab is closed.";
    const input = el("input", {
      name: "token",
      type: "password",
      required: true,
      autocomplete: "off",
      pattern: "\\s*[!-~]+\\s*",
    });
    const box = dialog("This cluster needs a token", "Sign in", [field("Token", input, hint)], async ({ token }) =>
      sessionStorage.setItem(TOKEN, token.trim()),
    );
    box.addEventListener("close", () => {
      asking = null;
      resolve();
    });
  });
  return asking;
}

/** @param {string} path @param {RequestInit} request @param {number} [patience] @returns {Promise<Response>} */
async function send(path, request, patience) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
    const signal = patience ? AbortSignal.timeout(patience) : request.signal;
    const response = await fetch(path, { ...request, headers, signal, cache: "no-store" }).catch(() => null);
    if (!response) throw new Error("the coordinator does not answer");
    if (response.ok) return response;
    if (response.status !== 401)
      throw new Error(await response.json().catch(() => `the server answered ${response.status}`));
    if (token === sessionStorage.getItem(TOKEN)) await askForToken();
  }
}

/** @param {string[]} segments */
export const path = (...segments) => segments.map(encodeURIComponent).join("/");

/** @param {string} target @param {Record<string, string>} parameters @returns {Promise<any>} */
export async function get(target, parameters = {}) {
  return (await send(`${target}?${new URLSearchParams(parameters)}`, {}, PATIENCE_MS)).json();
}

/** @param {string} method @param {string} target @param {string | Record<string, string>} [body] @returns {Promise<any>} */
export async function change(method, target, body) {
  return (await send(target, { method, body: typeof body === "object" ? JSON.stringify(body) : body })).json();
}

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Does `work` at once and then every second, while the tab is shown. One round ends before the next begins.
 * @param {AbortSignal} signal @param {() => Promise<unknown>} work @param {(problem: string) => void} [failed]
 */
export async function poll(signal, work, failed) {
  while (!signal.aborted) {
    const pause = sleep(POLL_MS);
    if (!document.hidden) await work().catch((error) => failed?.(messageOf(error)));
    await pause;
  }
}

/**
 * Gives `take` a query's newest result, at most once for each frame drawn, and connects again whenever it must.
 * @template Row
 * @param {string} query @param {AbortSignal} signal @param {(result: Result<Row>) => void} take
 */
export function follow(query, signal, take) {
  let newest = "";
  const draw = () => {
    if (newest && !signal.aborted) take(JSON.parse(newest));
    newest = "";
  };
  poll(signal, async () => {
    // A browser has six connections to a server for all its tabs, so a hidden one lets go.
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      const target = `${path("queries", query, "results")}?latest&includeEmpty`;
      const response = await send(target, { signal: AbortSignal.any([signal, hidden.signal]) });
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
        const events = (rest + part.value).split("\n\n");
        rest = events.pop() ?? "";
        const results = events.filter((event) => event.startsWith("id: ") && event.includes("\ndata: "));
        const last = results.at(-1);
        if (!last) continue;
        if (!newest) requestAnimationFrame(draw);
        newest = last.slice(last.indexOf("\ndata: ") + 7);
      }
    } finally {
      hidden.abort();
    }
  });
}
