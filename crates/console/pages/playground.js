// Judging a supposed call by the rules in force, and copying it as a test vector.

import { get, post } from "./api.js";
import { fill, h } from "./dom.js";
import { explanation } from "./explanation.js";
import { badge, card, copyable, empty, field, form, heading, note, sentence } from "./parts.js";

/** What was last typed. It stays out of the address, since arguments may be private. @type {Record<string, string>} */
let draft = {};

/** @param {Record<string, string>} call */
export function suppose(call) {
  draft = call;
  location.hash = "#/playground";
}

export async function playground() {
  /** @type {Inventory} */
  const { agents, tools } = await get("inventory");
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const input = (/** @type {string} */ name, more = {}) => h("input", { name, value: draft[name], ...plain, ...more });
  const choices = (/** @type {string} */ id, /** @type {string[]} */ values) =>
    h(
      "datalist",
      { id },
      values.map((value) => h("option", { value })),
    );
  const given = h("textarea", { name: "arguments", rows: "6", placeholder: '{ "path": "/notes/today.md" }', ...plain });
  given.value = draft.arguments ?? "";
  const result = h(
    "div",
    "page",
    card(null, empty("No call judged yet", "Nothing is executed or recorded, and no budget is spent.")),
  );

  async function judge() {
    draft = Object.fromEntries(
      [...new FormData(asking)].map(([name, value]) => [name, String(value).trim()]).filter(([, value]) => value),
    );
    fill(result);
    /** @type {Explained & {vector: string}} */
    const judged = await post("playground", {
      ...draft,
      groups: draft.groups?.split(/\s*,\s*/),
      approved: "approved" in draft,
    });
    const { decision, causes } = judged.explanation;
    const refusals = causes.map(({ code, message }) =>
      note(decision === "hold" ? "wait" : "bad", h("strong", {}, code), ": ", sentence(message)),
    );
    fill(
      result,
      card(h("span", { role: "status" }, "Decision ", badge(decision)), refusals, explanation(judged)),
      card("As a test vector", copyable(judged.vector, "Copy test vector")),
    );
  }

  const asking = form(
    judge,
    field("Agent", input("agent", { list: "agents", value: draft.agent ?? agents[0]?.name })),
    field("Tool", input("call", { list: "tools", required: true, placeholder: "server/tool" })),
    field("Arguments, in JSON or YAML", given),
    h("div", "pairs", field("For the user", input("user")), field("Token's groups", input("groups"))),
    field("The run so far", input("run", { placeholder: "{ calls: 3, labels: [untrusted] }" })),
    h(
      "label",
      "check",
      h("input", { type: "checkbox", name: "approved", checked: "approved" in draft }),
      "A person has approved it",
    ),
    h("button", "primary", "Judge"),
    choices(
      "agents",
      agents.map((agent) => agent.name),
    ),
    choices("tools", tools),
  );
  return [
    heading("Playground", "Judge a call by the rules in force."),
    h("div", "split side-left", card(null, asking), result),
  ];
}
