// The runs, and one run as a timeline.

import { get, one, orMissing, post } from "./api.js";
import { h, update } from "./dom.js";
import { feed } from "./feed.js";
import {
  badge,
  card,
  confirmed,
  empty,
  facts,
  heading,
  labelList,
  link,
  note,
  number,
  span,
  table,
  tags,
  when,
  who,
} from "./parts.js";

/** @type {["calls" | "writes" | "seconds" | "bytes_out", string][]} */
export const LIMITS = [
  ["calls", "Calls"],
  ["writes", "Writes"],
  ["seconds", "Time"],
  ["bytes_out", "Bytes out"],
];

/** @param {Visit} visit */
export async function runs(visit) {
  const list = h("section", "card flush");
  await visit.poll(async () => {
    /** @type {{kept: number, whole: boolean, runs: Run[]}} */
    const { kept, whole, runs: latest } = await get("latest-runs", { agent: visit.query.get("agent") });
    const row = (/** @type {Run} */ it) => [
      [link("runs", it.run), " ", it.stopped && badge("stopped")],
      who(it),
      tags(it.labels),
      number(it.calls),
      number(it.writes),
      number(it.denials),
      when(it.last_call),
    ];
    update(list, [kept, latest.map((it) => ({ ...it, budget_left: null }))], () => [
      latest.length
        ? table(["Run", "Agent", "Labels", "Calls", "Writes", "Denials", "Last call"], latest.map(row))
        : empty(whole ? "No runs yet" : "None has been active lately", "A run begins with an agent's first call."),
      !whole &&
        h(
          "p",
          "foot soft",
          `These were active last. The gateway keeps ${number(kept)}: `,
          h("code", {}, "toolgate runs"),
          " lists more.",
        ),
    ]);
  });
  return [heading("Runs", "A run holds the labels and the budget of one agent's work, with its sub-agents."), list];
}

/** @param {Visit} visit */
export async function run(visit) {
  /** @type {Promise<Inventory>} */
  const inventory = get("inventory");
  const [actions, side] = [h("div", "actions"), h("div", "page")];
  const state = visit.poll(async () => {
    /** @type {[Run | null, Inventory]} */
    const [it, { agents, other_agents }] = await Promise.all([get(one("runs", visit.id)).catch(orMissing), inventory]);
    const { budget } = agents.find((agent) => agent.name === it?.agent) ?? other_agents;
    update(actions, [it?.stopped, visit.status().operator], () => controls(visit, it));
    update(side, it, () =>
      it ? describe(it, budget) : note("", "This run has ended, or never began. The journal keeps its calls."),
    );
  });
  const [timeline] = await Promise.all([
    feed(visit, { run: visit.id }, { none: "The journal has no call of this run" }),
    state,
  ]);
  return [
    heading(h("bdi", {}, visit.id), "Run", actions),
    h("div", "split side-first", h("section", "card flush", h("h2", {}, "Timeline, newest first"), timeline), side),
  ];
}

/** @param {Visit} visit @param {Run | null} it */
function controls(visit, it) {
  const stop = (/** @type {string | undefined} */ reason) =>
    post("stop", { run: visit.id, reason }).then(visit.refresh);
  const end = (/** @type {string | undefined} */ reason) =>
    post(`${one("runs", visit.id)}/end`, { reason }).then(visit.refresh);
  return [
    it?.stopped && badge("stopped"),
    it &&
      visit.may("admin") &&
      confirmed("End run", "", "Its labels and spent budget are forgotten, and its sub-agents end.", end),
    !it?.stopped &&
      visit.may("approver") &&
      confirmed(
        "Stop run",
        "danger",
        "Its calls and those of its sub-agents are refused until an admin resumes.",
        stop,
      ),
  ];
}

/** @param {Run} it @param {Budget | null} budget */
function describe(it, budget) {
  const meters = LIMITS.map(([key, name]) => {
    const [most, left] = [budget?.[key], it.budget_left?.[key]];
    if (most === undefined || left === undefined) return null;
    const shown = key === "seconds" ? span : number;
    const used = h("i", left === 0 ? "denied" : left < most / 5 ? "held" : "");
    used.style.width = `${most ? (100 * (most - left)) / most : 100}%`;
    return h(
      "div",
      {},
      h("div", "titled", name, h("small", "soft", `${shown(left)} of ${shown(most)} left`)),
      h("div", "meter", used),
    );
  });
  const sums = Object.entries(it.budget_left?.sums ?? {}).map(([name, left]) =>
    h("div", "titled", name, h("small", "soft", `${left} left`)),
  );
  const about = facts([
    ["Agent", link("agents", it.agent)],
    ["For", it.user],
    ["Task", it.task],
    ["Started", when(it.started)],
    ["Calls", number(it.calls)],
    ["Writes", number(it.writes)],
    ["Denials", number(it.denials)],
    ["Sub-agents", number(it.sub_agents)],
  ]);
  return [
    card("State", about),
    card("Labels", it.labels.length ? labelList(it.labels, it.label_origins) : h("p", "soft", "None.")),
    card("Budget", it.budget_left ? [meters, sums] : h("p", "soft", "This agent has no budget.")),
  ];
}
