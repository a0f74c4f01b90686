// What stands above every view: whether the cluster is in reach, what it refuses, and signing in and out.

import { setbacks } from "./api.js";
import { show } from "./dom.js";
import { rate } from "./format.js";
import { known, watchStatus } from "./status.js";
import { account, askForToken, signOut } from "./token.js";

const [root, pulse, trouble, door] = ["view", "pulse", "trouble", "account"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

/** @returns {[state: string, label: string, warning: string]} */
function condition() {
  if (known.isRefused) return ["refused", "No access", known.trouble];
  if (known.trouble)
    return ["lost", "Disconnected", `Disconnected: ${known.trouble}. Trying again; what you see may be out of date.`];
  if (!known.status) return ["connecting", "Connecting", ""];
  const events = known.history.at(-1)?.events;
  return ["live", events ? `Live · ${rate(events)} events/s` : "Live", [...new Set(setbacks.values())].join("\n")];
}

function draw() {
  const [state, label, warning] = condition();
  pulse.dataset.state = trouble.dataset.state = state;
  show(pulse, label);
  show(trouble, warning);
  trouble.hidden = !warning;
  root.classList.toggle("stale", !!known.trouble);
  show(door, account.token ? "Sign out" : "Sign in");
  door.hidden = !account.token && !account.hasDeclined;
}

/** @param {AbortSignal} signal */
export function keepHeader(signal) {
  door.onclick = () => (account.token ? signOut() : askForToken());
  account.changes.addEventListener("change", draw, { signal });
  watchStatus(signal, draw);
}
