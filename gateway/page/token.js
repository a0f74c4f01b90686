// The user's token, which lasts as long as the tab.

import { dialog, el, field } from "./dom.js";

const KEY = "gridtide-token";

export const account = {
  get token() {
    return sessionStorage.getItem(KEY);
  },
  /** Once the user has closed the form, only they open it again. */
  hasDeclined: false,
  changes: new EventTarget(),
};

/** @type {Promise<void> | null} */
let asking = null;

/** All the calls that are refused wait for one answer. */
export function askForToken() {
  asking ??= new Promise((resolve) => {
    const wasRefused = account.token !== null;
    const input = el("input", {
      name: "token",
      type: "password",
      required: true,
      autocomplete: "off",
      pattern: "\\s*[!-~]+\\s*",
    });
    const fields = [
      field("Token", input, "It is kept until you sign out or close this tab."),
      wasRefused && el("p", { class: "problem", role: "alert" }, "The last one was refused."),
    ];
    sessionStorage.removeItem(KEY);
    account.changes.dispatchEvent(new Event("change"));
    const box = dialog("This cluster needs a token", "Sign in", fields, async ({ token }) =>
      sessionStorage.setItem(KEY, token.trim()),
    );
    box.addEventListener("close", () => {
      [asking, account.hasDeclined] = [null, account.token === null];
      account.changes.dispatchEvent(new Event("change"));
      resolve();
    });
  });
  return asking;
}

/** Loading the page again ends the token's event streams, and clears all that it has shown. */
export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}
