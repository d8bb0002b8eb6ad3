// A list of calls that keeps up with the journal, and reads further back on request.

import { get } from "./api.js";
import { fill, h, update } from "./dom.js";
import { badge, counted, empty, form, link, note, number, tags, toolName, when, who, words } from "./parts.js";

const PAGE = 50;
/** One request reads a bounded stretch, so a rare match takes several. */
const REQUESTS_FOR_MORE = 25;
const MAX_LATER = 2000;

/** @param {Course} one @param {Course} other @returns {Course} */
function joined(one, other) {
  const [older, newer] = (one.decided ?? 0) > (other.decided ?? 0) ? [other, one] : [one, other];
  return {
    ...newer,
    outcome: newer.outcome ?? older.outcome,
    duration_ms: newer.duration_ms ?? older.duration_ms,
    approval: newer.approval ?? older.approval,
    labels: [...new Set([...older.labels, ...newer.labels])],
  };
}

/**
 * @param {Visit} visit
 * @param {import("./api.js").Query} filter
 * @param {{none: string, isPaused?: () => boolean}} options
 */
export async function feed(visit, filter, { none, isPaused }) {
  /** @type {Map<string, {item: CallRow | Notice, element: HTMLElement}>} */
  const rows = new Map();
  /** What became of calls that are further back than has been read. @type {Map<string, Course>} */
  const later = new Map();
  const [list, foot] = [h("ol", filter.run ? "feed timeline" : "feed"), h("div", "foot")];
  /** @type {{head: number | null, next: number | null, room: number, damaged: number}} */
  const place = { head: null, next: null, room: 4 * PAGE, damaged: 0 };

  const behind = h("div", "foot");
  let looksBack = false;

  /** @param {CallPage} page */
  function take(page) {
    for (const item of [...page.calls, ...page.notices]) {
      const id = "call" in item ? item.call : String(item.seq);
      const known = rows.get(id);
      if (known && "course" in item) later.set(id, joined(item.course, later.get(id) ?? item.course));
      else rows.set(id, { item, element: h("li") });
    }
    for (const [id, course] of Object.entries(page.later)) later.set(id, joined(course, later.get(id) ?? course));
    for (const [id, course] of later) {
      const item = rows.get(id)?.item;
      if (item && "course" in item) item.course = joined(item.course, course);
      if (item || later.size > MAX_LATER) later.delete(id);
    }
    place.damaged += page.damaged;
  }

  function draw() {
    const sorted = [...rows].toSorted(([, one], [, other]) => other.item.seq - one.item.seq);
    for (const [id] of sorted.splice(place.room)) {
      rows.get(id)?.element.remove();
      rows.delete(id);
      place.next = sorted.at(-1)?.[1].item.seq ?? null;
    }
    sorted.forEach(([, { item, element }], position) => {
      update(element, item, () =>
        "call" in item ? callRow(filter.run ? { ...item, user: null } : item) : noticeRow(item),
      );
      if (list.children[position] !== element) list.insertBefore(element, list.children[position] ?? null);
    });
    const left = place.next === null ? null : `${number(place.next - 1)} older records have not been read.`;
    update(foot, [left, rows.size === 0, place.damaged], () => [
      rows.size === 0 && empty(left ? "None among the latest records" : none),
      place.damaged > 0 &&
        note("bad", `${counted(place.damaged, "record")} cannot be read. Run toolgate audit verify.`),
      left && form(more, h("div", "actions", h("button", {}, "Look further back"), h("small", "soft", left))),
    ]);
  }

  async function more() {
    const wanted = rows.size + PAGE;
    looksBack = true;
    for (let request = 0; request < REQUESTS_FOR_MORE && place.next !== null && rows.size < wanted; request++) {
      /** @type {CallPage} */
      const page = await get("calls", { ...filter, before: place.next, limit: PAGE });
      take(page);
      place.next = page.next;
    }
    place.room = Math.max(place.room, rows.size + PAGE);
    draw();
  }

  await visit.poll(async () => {
    if (isPaused?.() || behind.hasChildNodes()) return;
    /** @type {CallPage} */
    const page = await get("calls", { ...filter, after: place.head, limit: PAGE });
    // When more has happened than one answer holds, the list starts afresh, so that it never has a hole.
    // One who has looked further back keeps what they found.
    if (looksBack && page.next !== null) {
      update(behind, null, () =>
        note("", "Calls arrive faster than this list can follow. Load it again for the newest."),
      );
      return;
    }
    if (place.head === null || page.next !== null) {
      rows.clear();
      fill(list);
      place.next = page.next;
    }
    place.head = page.head;
    take(page);
    draw();
  });
  return [behind, list, foot];
}

/** @param {Course} course */
function ending({ decision, code, policies, outcome, duration_ms }) {
  if (outcome && outcome !== "ok") return badge(outcome);
  if (decision !== "allowed") return code === "no_permit" || !policies.length ? words(code ?? "") : policies.join(", ");
  return duration_ms === null ? null : `${number(Math.round(duration_ms * 10) / 10)} ms`;
}

/** @param {CallRow} row */
function callRow(row) {
  const { course } = row;
  return h(
    "a",
    {
      class: `row ${course.decision} ${row.agent.includes("/") ? "delegated" : ""}`,
      href: `#/calls/${encodeURIComponent(row.call)}`,
    },
    h("span", "at soft", when(row.time)),
    h("span", "ruling", course.decision && badge(course.decision)),
    h(
      "span",
      "what",
      h("span", {}, toolName(row), " ", tags(course.labels.map((label) => `+${label}`))),
      h("code", "preview soft", row.preview),
    ),
    h("span", "by", h("span", {}, who(row)), h("small", "soft", ending(course))),
  );
}

/** @param {Notice} notice */
function noticeRow({ time, event, agent, by, reason, approval }) {
  const what =
    event === "delegated" ? ["Sub-agent ", h("strong", {}, agent), " started"] : h("strong", {}, words(event));
  const text = [
    what,
    by && [" by ", h("bdi", {}, by)],
    reason && [": ", h("bdi", {}, reason)],
    approval && [" · ", link("approvals", approval, "approval")],
  ];
  return h("div", "row notice", h("span", "at soft", when(time)), h("span", "said", text));
}
