// Building blocks. Strings only ever become text nodes or attribute values.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** Those that an update carries over. */
const HANDLERS = /** @type {const} */ (["onclick", "onkeydown", "onmouseenter", "onmouseleave", "onfocus", "onblur"]);

/** @param {Child[]} children @returns {Node[]} */
function nodes(children) {
  return children.flatMap((child) => (!child ? [] : typeof child === "string" ? [new Text(child)] : [child]));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true || typeof value === "string") element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Makes `parent` hold `children`. It keeps the nodes that are there, so that focus and selection outlive an update.
 * @param {Node} parent @param {Child[]} children
 */
export function show(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.appendChild(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof HTMLElement && next instanceof HTMLElement) update(old, next);
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {HTMLElement} old @param {HTMLElement} next */
function update(old, next) {
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) Object.assign(old, { [name]: next[name] });
  show(old, ...next.childNodes);
}

/**
 * A heading that begins with `#` is of a column of numbers.
 * @param {string[]} headings @param {Child[][]} rows @param {string} whenEmpty
 * @param {(index: number) => Attributes} ofRow
 */
export function table(headings, rows, whenEmpty, ofRow = () => ({})) {
  if (rows.length === 0) return el("p", { class: "empty" }, whenEmpty);
  const kind = (/** @type {number} */ column) => (headings[column].startsWith("#") ? "number" : null);
  const head = headings.map((name, column) => el("th", { class: kind(column), scope: "col" }, name.replace(/^#/, "")));
  const body = rows.map((cells, index) =>
    el("tr", ofRow(index), ...cells.map((cell, column) => el("td", { class: kind(column) }, cell))),
  );
  return el(
    "div",
    { class: "scrolls" },
    el("table", {}, el("thead", {}, el("tr", {}, ...head)), el("tbody", {}, ...body)),
  );
}

/** What a list holds until its first answer. */
export function waiting() {
  return el("p", { class: "empty" }, "Waiting for the cluster…");
}

/** @param {string} title @param {Child[]} tools @param {Child[]} children */
export function card(title, tools, ...children) {
  return el("section", { class: "card" }, el("header", {}, el("h2", {}, title), ...tools), ...children);
}

/** @param {string} label @param {() => unknown} onclick @param {Attributes} attributes */
export function button(label, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, label);
}

/** @param {string} state */
export function badge(state) {
  return el("span", { class: "badge", "data-state": state.toLowerCase() }, state.toLowerCase());
}

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return el("dl", {}, ...given.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  return el("label", { class: "field" }, el("span", {}, label), control, hint && el("small", {}, hint));
}

/** @param {string} name @param {[string, string][]} options each a value and its label */
export function choice(name, options) {
  return el("select", { name }, ...options.map(([value, label]) => el("option", { value }, label)));
}

/** @param {string} view @param {Record<string, string>} parameters */
export function address(view, parameters) {
  return `#/${view}?${new URLSearchParams(parameters)}`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * A modal form. It stays open, with the reason, if `submit` throws or gives false.
 * @param {string} title @param {string} action @param {Child[]} fields
 * @param {(values: Record<string, string>) => Promise<unknown>} submit
 */
export function dialog(title, action, fields, submit) {
  const problem = el("p", { class: "problem", role: "alert" });
  const confirm = el("button", { class: "primary" }, action);
  const buttons = el(
    "footer",
    { class: "buttons" },
    button("Cancel", () => box.close()),
    confirm,
  );
  const form = el("form", {}, el("h2", {}, title), ...fields, problem, buttons);
  /** @type {HTMLDialogElement} */
  const box = el("dialog", { "aria-label": title }, form);
  box.addEventListener("close", () => box.remove());
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    const values = [...new FormData(form)].flatMap(([name, value]) =>
      typeof value === "string" && value ? [[name, value]] : [],
    );
    confirm.ariaDisabled = "true";
    problem.textContent = "";
    try {
      if ((await submit(Object.fromEntries(values))) !== false) box.close();
    } catch (error) {
      problem.textContent = messageOf(error);
    }
    confirm.ariaDisabled = null;
  };
  document.body.append(box);
  box.showModal();
  return box;
}
