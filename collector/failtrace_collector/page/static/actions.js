// What a person can say about a run. The store decides what stands; the page only sends, and reads again.
import { attempt, call } from "./api.js";
import { h, select } from "./dom.js";
import { clip, moment, words } from "./format.js";
import { byPerson, stepLink } from "./verdict.js";

/** A form whose buttons are off while it is being sent. */
function form(page, send, ...fields) {
  const onsubmit = async (event) => {
    event.preventDefault();
    const buttons = event.target.querySelectorAll("button");
    for (const button of buttons) button.disabled = true;
    await attempt(async () => {
      try {
        await send(event.submitter.value);
      } finally {
        await page.reload();
      }
    });
    for (const button of buttons) button.disabled = false;
  };
  return h("form", { onsubmit }, fields);
}

/** A text field whose draft survives updates and reloads. Without a draft, it shows what is stored. */
function field(page, name, label, stored = "") {
  const key = `draft ${page.view.run.trace_id} ${name}`;
  const oninput = () => sessionStorage.setItem(key, input.value);
  const input = h("input", { id: name, "aria-label": label, placeholder: label, value: sessionStorage.getItem(key) ?? stored, oninput });
  return {
    input,
    draft: () => sessionStorage.getItem(key),
    /** Forgets the draft that was sent, unless more has been typed since. */
    sent: (text) => sessionStorage.getItem(key) === text && sessionStorage.removeItem(key),
  };
}

/** A menu whose choice survives updates. */
const choice = (page, id, label, options) =>
  Object.assign(select(label, options, page.chosen[id], (value) => (page.chosen[id] = value)), { id });

const saveLabel = ({ view }, cause) => call("save_label", { trace_id: view.run.trace_id, label: { causes: [cause] } });

export function labelForm(page, step) {
  const why = field(page, `why-${step.index}`, "Why is this step the cause?");
  const category = choice(page, `category-${step.index}`, "Category", [["", "Category (optional)"], ...page.choices.categories.map((name) => [name, words(name)])]);
  async function send() {
    const text = why.input.value;
    await saveLabel(page, { who: step.agent, when: step.index, why: text, category: category.value || null });
    why.sent(text);
  }
  return form(page, send, why.input, category, h("button", {}, "Blame this step"));
}

export async function mark(page, outcome) {
  const expected = expectedField(page);
  const draft = expected.draft(); // Null keeps the stored answer, and an empty text clears it.
  await call("mark", { trace_id: page.view.run.trace_id, mark: { outcome, expected: draft?.trim() ?? null } });
  expected.sent(draft);
}

const expectedField = (page) => field(page, "expected", "Expected answer (optional)", page.view.run.expected ?? "");

export function actions(page) {
  const { run, verdict } = page.view;
  const button = (outcome) => h("button", { value: outcome, id: `mark-${outcome}` }, `Mark ${outcome}`);
  const marking = form(page, (outcome) => page.mark(outcome), expectedField(page).input, button("failed"), button("passed"));
  // Enter would press the first button, and so mark a run failed that was about to be marked passed.
  marking.addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input") && run.outcome !== "failed" && event.preventDefault());
  return [
    verdict?.status === "blamed" && !byPerson(page.view) && confirmation(page),
    h("h2", {}, "Outcome"),
    marking,
    run.outcome !== "passed" && secondOpinion(page),
  ];
}

function confirmation(page) {
  const { who, when, why, category } = page.view.verdict;
  async function send() {
    await page.reload();
    const now = page.view.verdict;
    if (now?.when !== when || byPerson(page.view)) throw new Error("The blame has just changed, so nothing was confirmed.");
    await saveLabel(page, { who, when, why: why ?? "", category });
  }
  return [
    h("h2", {}, "Is this right?"),
    form(page, send, h("button", { class: "primary" }, "Confirm the blame")),
    h("p", { class: "muted" }, "Or open the right step, and blame that. ", h("code", {}, "failtrace train"), " learns from both."),
  ];
}

function secondOpinion(page) {
  const method = choice(page, "method", "Method", page.choices.methods.map((name) => [name, name]));
  async function send() {
    const verdict = await call("attribute", { trace_id: page.view.run.trace_id, method: method.value });
    if (verdict.error) throw new Error(verdict.error);
  }
  const [title, action] = page.view.verdict ? ["Second opinion", "Attribute again"] : ["Suspects", "Attribute"];
  return [h("h2", {}, title), form(page, send, method, h("button", {}, action))];
}

export function history(page) {
  const { run, history, undoable } = page.view;
  const undo = () => call("undo", { trace_id: run.trace_id, created_at: undoable });
  const item = (entry) => {
    const [title, reason] = describe(page, entry);
    return h(
      "li",
      { class: entry.undone && "undone" },
      h("div", {}, h("span", { class: "what" }, title), entry.undone && " (undone)"),
      reason && h("div", { class: "muted reason", title: clip(reason, 2000) }, clip(reason, 300)),
      h("div", { class: "muted when" }, moment(entry.created_at * 1e9), entry.created_at === undoable && !entry.verdict && form(page, undo, h("button", { class: "quiet" }, "Undo"))),
    );
  };
  return history.length > 0 && [h("h2", {}, "History"), h("ol", {}, history.toReversed().map(item))];
}

function describe(page, { verdict, mark, label }) {
  const place = ({ who, when }) => stepLink(page, when, `${clip(who, 40)}, step ${when}`);
  if (label) {
    const [cause] = label.causes;
    return [[label.source === "user" ? "Labelled " : `Label (${label.source}): `, cause && place(cause)], cause?.why];
  }
  if (mark) {
    const expected = mark.expected === "" ? "Expected answer cleared." : mark.expected && `Expected: ${mark.expected}`;
    return [`${mark.by_judge ? "Judged" : "Marked"} ${mark.outcome}`, [mark.reason, expected].filter(Boolean).join(" ")];
  }
  const found = verdict.status === "blamed" ? [place(verdict), ` (${verdict.certainty})`] : verdict.status;
  return [[`${clip(verdict.method, 30)}: `, found], verdict.error ?? verdict.why];
}
