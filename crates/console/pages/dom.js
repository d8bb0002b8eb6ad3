// Building elements. Text enters a page only through here: as text nodes, with its hidden characters made visible.

const HIDDEN = String.raw`[\p{C}\p{Default_Ignorable_Code_Point}\p{Zl}\p{Zp}\u2800]|[^\P{Zs} ]`;
/** Hidden characters, piles of accents, and enough spaces to push words out of sight. */
const UNSEEN = new RegExp(String.raw`((?:${HIDDEN})+|\p{M}{4,}| {40,})`, "u");
const NAMES = new Map([
  ["\n", "↵"],
  ["\r", "CR"],
  ["\t", "⇥"],
  [" ", "space"],
]);

/** @param {string} run */
function spell(run) {
  const spelled = run.replace(/(.)\1*/gsu, (same, /** @type {string} */ one) => {
    const name = NAMES.get(one) ?? `U+${one.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
    return same.length > one.length ? `${name}×${same.length / one.length} ` : `${name} `;
  });
  return spelled.trimEnd();
}

/** @param {string} text @returns {Node[]} */
function visible(text) {
  return text.split(UNSEEN).flatMap((part, position) => {
    if (position % 2 === 0) return part ? [document.createTextNode(part)] : [];
    const mark = document.createElement("mark");
    mark.className = /^[\n\r\t]+$/.test(part) ? "break" : "unseen";
    mark.textContent = spell(part);
    return /** @type {Node[]} */ (part.includes("\n") ? [mark, document.createElement("br")] : [mark]);
  });
}

/** JSON text in which all that is not printable ASCII is an escape. It has the same value. @param {string} json */
export function ascii(json) {
  const escaped = json.replace(
    /[^\s -~]|[^\S \n\r\t]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  return document.createTextNode(escaped);
}

/** Text whose line breaks and tabs are only layout. @param {string} text @returns {Child} */
export function lines(text) {
  return text.split(/(\r?\n|\t)/).map((part, position) => (position % 2 ? document.createTextNode(part) : part));
}

/** @param {string} text */
export function countHidden(text) {
  return text.replace(/[\n\r\t]/g, "").match(new RegExp(HIDDEN, "gu"))?.length ?? 0;
}

/** @param {Node} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child instanceof Node) parent.appendChild(child);
  else if (child || child === 0) for (const node of visible(String(child))) parent.appendChild(node);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | boolean | null | undefined | ((event: Event) => unknown)>} attributes
 *   A string is the class. A function listens to the event of its name.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value) element.setAttribute(name, value === true ? "" : value);
  }
  append(element, children);
  return element;
}

/** Replaces what an element holds. The keyboard stays on the link or button that it was on. @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  const name = (/** @type {Element} */ it) => it.getAttribute("href") ?? it.textContent;
  const focused = document.activeElement;
  const was = focused && focused !== element && element.contains(focused) ? name(focused) : null;
  element.replaceChildren();
  append(element, children);
  const again = was && [...element.querySelectorAll("a, button, summary")].find((it) => name(it) === was);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Draws an element again only when its data has changed, so that polling leaves selections and typing alone.
 * @param {Element} element @param {unknown} data @param {() => Child} draw
 */
export function update(element, data, draw) {
  const text = JSON.stringify(data);
  if (shown.get(element) === text) return;
  shown.set(element, text);
  fill(element, draw());
}
