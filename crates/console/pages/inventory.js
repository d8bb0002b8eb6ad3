// Agents, servers and tools, with their pins and how the servers differ from them.

import { get, one, search } from "./api.js";
import { ascii, h, lines, update } from "./dom.js";
import { badge, card, counted, empty, facts, heading, link, note, number, span, table, tags } from "./parts.js";
import { LIMITS } from "./runs.js";

/** @type {Record<string, string>} */
const STANDINGS = {
  changed: "It differs from its pin, and is withheld when enforcing.",
  kept: "It differs from its pin, and is served as pinned.",
  new: "It has no pin, and is withheld when enforcing.",
  vanished: "The server no longer offers it.",
};
/** @type {Record<string, string>} */
const SIGNS = { added: "+", removed: "−", gap: "⋯" };

/** @param {Budget | null} budget */
function budgetText(budget) {
  const limits = LIMITS.flatMap(([key, name]) => {
    const most = budget?.[key];
    return most === undefined ? [] : [key === "seconds" ? span(most) : `${number(most)} ${name.toLowerCase()}`];
  });
  return [...limits, ...Object.entries(budget?.sums ?? {}).map(([name, most]) => `${name} ${most}`)].join(", ");
}

/** @param {Visit} visit */
export async function inventory(visit) {
  /** @type {Inventory} */
  const { agents, issuers } = await get("inventory");
  const servers = h("div");
  await visit.poll(() => {
    const all = visit.status().servers;
    const row = (/** @type {ServerSummary} */ it) => [
      link("servers", it.name),
      [badge(it.health), it.problem && h("small", "soft", " ", it.problem)],
      it.mode,
      number(it.tools),
      it.drifted
        ? badge("changed", `${it.drifted} to review`)
        : ["up", "sealed"].includes(it.health) && badge("pinned", "all match"),
    ];
    const shown = all.map(({ name, health, problem, mode, tools, drifted }) => [
      name,
      health,
      problem,
      mode,
      tools,
      drifted,
    ]);
    update(servers, shown, () =>
      all.length ? table(["Server", "Health", "Mode", "Tools", "Pins"], all.map(row)) : empty("No servers"),
    );
  });
  const row = (/** @type {Agent} */ it) => [
    link("agents", it.name),
    it.user,
    tags(it.groups),
    it.owner,
    it.mode,
    budgetText(it.budget),
  ];
  const others =
    issuers > 0 &&
    h(
      "p",
      "foot soft",
      "Agents that a token names need no entry. They appear under ",
      h("a", { href: "#/runs" }, "Runs"),
      ".",
    );
  return [
    heading("Inventory", "What the config names. It changes in git, not here."),
    h("section", "card flush", h("h2", {}, "Servers"), servers),
    h(
      "section",
      "card flush",
      h("h2", {}, "Agents"),
      agents.length > 0 && table(["Agent", "Acts for", "Groups", "Owner", "Own mode", "Budget"], agents.map(row)),
      others,
    ),
  ];
}

/** @param {Visit} visit */
export async function server(visit) {
  /** @type {{server: ServerSummary, tools: Tool[]}} */
  const { server: it, tools } = await get(one("servers", visit.id));
  const drifted = tools.filter((tool) => tool.standing !== "pinned");
  const review = [
    h("p", {}, "Review each change, then run ", h("code", {}, "toolgate sync"), " and commit the lock file."),
    drifted.map(change),
  ];
  return [
    heading(
      [it.name, " ", badge(it.health)],
      `Server · ${counted(it.tools, "pinned tool")} · ${it.mode}`,
      h("a", { class: "button", href: `#/calls${search({ server: it.name })}` }, "Calls"),
    ),
    it.problem && note("bad", it.problem),
    drifted.length > 0 && card("Differences from the pins", review),
    card(
      "Tools",
      tools.length ? tools.filter((tool) => tool.standing !== "new").map(pinned) : empty("No tools are pinned yet"),
    ),
  ];
}

/** @param {Tool} tool */
function change(tool) {
  const line = (/** @type {{line: string, text?: string}} */ it) =>
    h("div", it.line, h("b", {}, SIGNS[it.line] ?? " "), h("span", {}, it.text));
  const fields = tool.change?.fields.map(({ field, lines: changed }) =>
    h("div", "diff", h("div", "place", field), changed.map(line)),
  );
  const title = h(
    "div",
    {},
    h("strong", "tool", tool.name),
    " ",
    badge(tool.standing),
    " ",
    h("span", "soft", STANDINGS[tool.standing]),
  );
  return h(
    "div",
    "page change",
    title,
    tool.change?.hidden_characters && note("bad", "The new definition holds hidden characters."),
    fields,
  );
}

/** @param {Tool} tool */
function pinned(tool) {
  const marks = [
    badge(tool.effect),
    tool.external && badge("", "external"),
    tool.standing !== "pinned" && badge(tool.standing),
    tool.hidden_characters && badge("denied", "hidden characters"),
  ];
  const summary = h(
    "summary",
    {},
    h("strong", "tool", tool.name),
    " ",
    marks.map((mark) => [mark, " "]),
    tags(tool.labels),
  );
  const definition = tool.definition && h("pre", "code", ascii(tool.definition));
  return h(
    "details",
    "pair",
    summary,
    tool.description && h("p", "prose", lines(tool.description)),
    facts([["Pin", tool.pin && h("code", {}, tool.pin)]]),
    definition,
  );
}

/** @param {Visit} visit */
export async function agent(visit) {
  /** @type {{agent: Agent, tools: Access[]}} */
  const { agent: it, tools } = await get(one("agents", visit.id));
  const row = (/** @type {Access} */ tool) => [
    h("span", "tool", tool.tool),
    badge(tool.access),
    [tool.effect, tool.external && ", external"],
    tool.writes_off ? "writes are off" : tool.policies.join(", "),
  ];
  const about = facts([
    ["Acts for", it.user],
    ["Groups", tags(it.groups)],
    ["Owner", it.owner],
    ["Own mode", it.mode],
    ["Budget", budgetText(it.budget) || "none"],
  ]);
  const links = ["Calls", "Runs"].map((page) =>
    h("a", { class: "button", href: `#/${page.toLowerCase()}${search({ agent: it.name })}` }, page),
  );
  const access = h(
    "section",
    "card flush",
    h("h2", {}, "What it may call"),
    table(["Tool", "Access", "Effect", "Policies"], tools.map(row)),
    h("p", "foot soft", "By the groups in the config. A token can add others."),
  );
  return [heading(it.name, "Agent", links), h("div", "split side-first", access, card("Settings", about))];
}
