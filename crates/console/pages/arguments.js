// A call's arguments, whole. Numbers are never parsed, so they keep every digit, and a key that repeats shows twice.

import { ascii, countHidden, h } from "./dom.js";
import { counted, note } from "./parts.js";

/** Past these, elements for each value would stall the browser, so the JSON text is shown, whole. */
const MAX_CHARACTERS = 100_000;
const MAX_DEPTH = 8;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[^\s,:{}[\]"]+/g;
const MIXED = /\p{sc=Latin}[\p{sc=Cyrillic}\p{sc=Greek}]|[\p{sc=Cyrillic}\p{sc=Greek}]\p{sc=Latin}/u;
/** The blocks of scripts that run from right to left. One such letter can swap the numbers that follow it. */
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

/** @param {string} json */
function outline(json) {
  const tokens = (json.match(TOKEN) ?? []).values();
  const next = () => tokens.next().value ?? "";
  const found = { hidden: 0, mixed: false, reordered: false, deep: false };

  /** @param {string} token @returns {Child} */
  function string(token) {
    const text = String(JSON.parse(token));
    found.hidden += countHidden(text);
    found.mixed ||= MIXED.test(text);
    found.reordered ||= RIGHT_TO_LEFT.test(text);
    return text;
  }

  /** @param {string} token @param {number} depth @returns {Child} */
  function value(token, depth) {
    if (token.startsWith('"')) return h("span", "string", string(token));
    if (token !== "{" && token !== "[") return h("span", "literal", token);
    found.deep ||= depth > MAX_DEPTH;
    const members = [];
    for (let first = next(); !found.deep && first && first !== "}" && first !== "]"; first = next()) {
      /** @type {Child} */
      const key = token === "{" ? string(first) : h("span", "soft", `[${members.length}]`);
      const start = token === "{" ? next() : first;
      const opens = start === "{" || start === "[";
      members.push(h("div", opens ? "member opens" : "member", h("dt", {}, key), h("dd", {}, value(start, depth + 1))));
    }
    return members.length ? h("dl", {}, members) : h("span", "literal", token === "{" ? "{}" : "[]");
  }

  const tree = h("div", "arguments", value(next(), 1));
  return found.deep ? null : { tree, ...found };
}

/** @param {string} json @returns {Child} */
export function showArguments(json) {
  const size = counted(new TextEncoder().encode(json).length, "byte");
  const exact = h("pre", "code exact", ascii(json));
  const shown = json.length <= MAX_CHARACTERS && outline(json);
  if (!shown) return [note("wait", `All ${size} follow, as JSON text. Characters outside ASCII are escapes.`), exact];
  return [
    shown.hidden > 0 && note("bad", `Holds ${counted(shown.hidden, "hidden character")}, marked below.`),
    shown.mixed && note("wait", "A word mixes Latin letters with Cyrillic or Greek ones. The exact JSON shows which."),
    shown.reordered && note("wait", "Right-to-left text can reorder words and numbers. The exact JSON has the order."),
    shown.tree,
    h("details", {}, h("summary", {}, `Exact JSON, ${size}`), exact),
  ];
}
