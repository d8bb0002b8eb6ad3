// The inbox of held calls, and the page on which one is approved or rejected.

import { get, one, post } from "./api.js";
import { showArguments } from "./arguments.js";
import { h, update } from "./dom.js";
import { policy } from "./explanation.js";
import {
  badge,
  card,
  counted,
  empty,
  facts,
  field,
  form,
  heading,
  labelList,
  link,
  note,
  number,
  sentence,
  tabs,
  toolName,
  when,
  who,
} from "./parts.js";
import { sign } from "./passkeys.js";

const EARLIER_CALLS = 8;

/** @param {Visit} visit */
export async function approvals(visit) {
  const state = visit.query.get("state") === "all" ? "all" : "pending";
  const list = h("section", "card flush");
  await visit.poll(async () => {
    /** @type {{total: number, approvals: Approval[]}} */
    const { total, approvals: latest } = await get("approvals", { state, limit: 1000 });
    update(list, latest, () => [
      total
        ? h("ol", "feed", latest.map(summary))
        : empty("Nothing is waiting", "A held call appears here as soon as it is made."),
      total > latest.length && h("p", "foot soft", `The newest ${number(latest.length)} of ${number(total)}.`),
    ]);
  });
  const choice = tabs("Which approvals", [
    ["Waiting", "#/approvals", state === "pending"],
    ["All", "#/approvals?state=all", state === "all"],
  ]);
  return [heading("Approvals", "Each covers one exact call, once.", choice), list];
}

/** @param {Approval} it */
function summary(it) {
  const progress = it.needs.count > 1 && `${it.given.length} of ${it.needs.count} · `;
  const row = h(
    "a",
    { class: "row", href: `#/${one("approvals", it.id)}` },
    h("span", "at soft", when(it.created)),
    h("span", "ruling", badge(it.state)),
    h(
      "span",
      "what",
      h("span", {}, toolName(it), " ", it.effect === "irreversible" && badge(it.effect)),
      h("code", "preview soft", it.arguments ?? counted(it.arguments_bytes, "byte")),
    ),
    h(
      "span",
      "by",
      h("span", {}, who(it)),
      h("small", "soft", progress, it.state === "pending" && ["expires ", when(it.expires)]),
    ),
  );
  return h("li", {}, row);
}

/** @param {Visit} visit */
export async function approval(visit) {
  const path = one("approvals", visit.id);
  /** The call as it is shown. Its digest is what gets approved. @type {Approval} */
  const shown = await get(path);
  const [state, answer, why, earlier] = [h("span"), h("div", "page"), h("div", "page"), h("div", "page")];
  /** @type {CallDetail | null} */
  let held = null;
  /** @type {Approval | null} */
  let fresh = shown;
  await visit.poll(async () => {
    /** @type {Approval} */
    const it = fresh ?? (await get(path));
    fresh = null;
    // An approver can answer without the journal's account of the call.
    held ??= await get(one("calls", it.call)).catch(() => null);
    const { policies, call } = held ?? {};
    update(state, it.state, () => badge(it.state));
    update(answer, [it.state, it.given, it.why_not, it.needs], () =>
      answering(visit, path, { ...it, digest: shown.digest, whole: shown.whole }),
    );
    update(why, Boolean(held), () => [
      h("p", {}, sentence(it.message)),
      it.policies.map((id) => (policies ? policy(id, policies) : h("strong", {}, id))),
    ]);
    if (!earlier.hasChildNodes()) {
      /** @type {CallPage} */
      const page = await get("calls", { run: it.run, before: call?.seq, limit: 100 });
      update(earlier, null, () => history(it, page));
    }
  });
  const about = facts([
    ["Agent", shown.agent],
    ["For", shown.user],
    ["Delegated by", shown.chain.join(", ")],
    ["Run", link("runs", shown.run)],
    ["Task", shown.task],
    ["Effect", [badge(shown.effect), " ", shown.external && badge("new", "reaches outside")]],
    ["Held", link("calls", shown.call, when(shown.created))],
    ["Expires", when(shown.expires)],
    ["Digest", h("code", {}, shown.digest)],
  ]);
  const resources = shown.resources?.map((resource) => h("div", {}, h("code", {}, resource)));
  const asked = card(
    "The exact call",
    shown.repeats &&
      note("wait", "An identical call ", link("calls", shown.repeats, "has already run"), ". Approving runs it again."),
    !shown.whole &&
      note("wait", "This is the journal's copy, in which secrets are removed and long arguments are cut."),
    shown.has_secret && note("bad", "The call holds one of the gateway's configured secrets, shown as [redacted]."),
    showArguments(shown.arguments ?? "{}"),
    shown.extras && [note("wait", "The server also gets this with the call."), showArguments(shown.extras)],
    facts([["Touches", resources]]),
  );
  // The answer comes last, so that nobody reaches it without passing all of the arguments.
  return [
    heading([toolName(shown), " ", state], ["Asked by ", who(shown)]),
    h(
      "div",
      "split deciding",
      h("div", "page", asked, card("Why it was held", why)),
      h("div", "page", card("Who and when", about), card("Before this call", earlier)),
      card("Answer", answer),
    ),
  ];
}

/** @param {Approval} it @param {CallPage} page */
function history(it, page) {
  const ran = page.calls.filter((row) => row.course.outcome !== null || row.course.decision === "allowed");
  const item = (/** @type {CallRow} */ row) =>
    h("li", {}, h("div", {}, link("calls", row.call, toolName(row)), h("code", "preview soft", row.preview)));
  const hasMore = ran.length > EARLIER_CALLS || page.next !== null;
  return [
    it.labels.includes("untrusted") && note("wait", "The run has read text that an outsider could have written."),
    labelList(it.labels, it.label_origins),
    ran.length
      ? h("ul", "ranked", ran.slice(0, EARLIER_CALLS).map(item))
      : h("p", "soft", hasMore ? "No call shortly before." : "The run made no call before."),
    hasMore && link("runs", it.run, "The whole run"),
  ];
}

/** @param {Approval} it */
function ending({ state, ended, why_not }) {
  const by = ended?.by && [" by ", h("bdi", {}, ended.by)];
  if (state === "approved") return note("good", "Approved. The call runs once, now or when the agent tries again.");
  if (state === "spent")
    return note(
      "good",
      "Approved, and spent on ",
      ended?.call ? link("calls", ended.call, "one call") : "one call",
      ". It cannot be used again.",
    );
  if (state === "rejected")
    return note("bad", "Rejected", by, ended?.reason ? [": ", h("bdi", {}, ended.reason)] : ".");
  if (state === "expired") return note("", "This approval has expired. The agent must make the call again.");
  return note("", why_not ?? `This approval is ${state}.`);
}

/** @param {Visit} visit @param {string} path @param {Approval} it */
function answering(visit, path, it) {
  const given = it.given.map(({ by, time, passkey }) =>
    h("p", {}, h("strong", {}, by), ` approved ${passkey ? "with a passkey " : ""}at `, when(time)),
  );
  const reason = h("input", { name: "reason", autocomplete: "off" });
  const reject = () => post(`${path}/reject`, { reason: reason.value }).then(visit.refresh);
  const rejecting =
    visit.may("approver") &&
    form(reject, field("Reason, which the agent is told", reason), h("button", "danger outline", "Reject"));
  if (it.state !== "pending")
    return [h("div", { role: "status" }, ending(it)), given, it.state === "approved" && rejecting];

  const { confirm, passkey, count } = it.needs;
  const typed = h("input", {
    name: "confirm",
    required: true,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
  });
  async function approve() {
    if (confirm && typed.value !== confirm) throw new Error("That is not the tool's name.");
    const assertion = passkey ? await sign(path) : undefined;
    await post(`${path}/approve`, { digest: it.digest, confirm: confirm ? typed.value : undefined, assertion });
    await visit.refresh();
  }
  const approving =
    it.may_approve && it.whole
      ? form(
          approve,
          confirm && field(["This cannot be undone. Type ", h("code", {}, confirm)], typed),
          h("button", "primary", passkey ? "Approve with passkey" : "Approve"),
        )
      : note("", it.why_not ?? "Load this page again to see the whole call.");
  const lacksPasskey = passkey && visit.may("approver") && !visit.status().passkeys;
  return [
    count > 1 && h("p", {}, `${count} different people must approve.`),
    given,
    lacksPasskey && note("wait", "This needs a passkey. ", h("a", { href: "#/account" }, "Create one"), "."),
    h("div", "answers", approving, rejecting),
  ];
}
