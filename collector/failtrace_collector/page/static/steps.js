// The steps as a list. In a long run, those that the verdict does not touch are folded away.
import { attempt, get } from "./api.js";
import { labelForm } from "./actions.js";
import { badge, classes, h, put } from "./dom.js";
import { clip, count, runLink, words } from "./format.js";

const SHORT_RUN = 14;
const UNFOLD = 200;
const PATH_SHOWN = 6;

export function stepList(page) {
  const { view } = page;
  const { steps, verdict } = view;
  const visible = new Set(steps.length <= SHORT_RUN ? steps.map((step) => step.index) : worthShowing(view));
  const rows = new Map();
  const list = h("ol", { class: "steps" });

  function fold(hidden) {
    if (!hidden.length) return null;
    const unfold = () => {
      for (const step of hidden.slice(0, UNFOLD)) visible.add(step.index);
      draw();
      rows.get(hidden[0].index).focus({ preventScroll: true });
    };
    const range = hidden.length > 1 ? `${hidden[0].index} to ${hidden.at(-1).index}` : hidden[0].index;
    return h("li", { class: "fold" }, h("button", { class: "quiet", onclick: unfold }, `Show ${count(hidden.length, "step")} (${range})`));
  }

  function draw() {
    const items = [];
    let hidden = [];
    for (const step of steps) {
      if (!visible.has(step.index)) {
        hidden.push(step);
        continue;
      }
      if (!rows.has(step.index)) rows.set(step.index, row(page, step));
      items.push(fold(hidden), rows.get(step.index));
      hidden = [];
    }
    put(list, items, fold(hidden));
  }

  function select(index) {
    if (!visible.has(index)) {
      visible.add(index);
      draw();
    }
    list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    rows.get(index).ariaCurrent = "step";
    rows.get(index).focus({ preventScroll: true });
    rows.get(index).scrollIntoView({ block: "nearest" });
  }

  draw();
  const toggle = (index) => rows.get(index ?? verdict?.when)?.querySelector(".more").click();
  return { element: h("section", { class: "card flush", "aria-label": "Steps" }, list), select, toggle };
}

function worthShowing({ steps, verdict, run, path, quotes, label }) {
  const guilty = steps.findIndex((step) => step.index === verdict?.when);
  const start = guilty < 0 ? steps.slice(0, SHORT_RUN) : steps.slice(Math.max(0, guilty - 1), guilty + 2);
  const labelled = label?.causes.map((cause) => cause.when) ?? [];
  return [...start.map((step) => step.index), ...path.slice(0, PATH_SHOWN), ...quotes.keys(), ...labelled, run.symptom?.when, steps.at(-1).index];
}

function row(page, step) {
  const { view, choose } = page;
  const guilty = step.index === view.verdict?.when;
  const evidence = view.quotes.get(step.index) ?? [];
  const text = h("div", { class: "text" }, highlighted(step.content, evidence));
  const details = h("div", { class: "details", hidden: true });

  async function toggle() {
    if (details.hidden && !details.firstChild) {
      const full = await get(`/page/runs/${view.run.trace_id}/steps/${step.index}`);
      put(text, highlighted(full.content, evidence));
      put(details, inputs(full), labelForm(page, step));
    }
    details.hidden = !details.hidden;
    item.classList.toggle("open", !details.hidden);
    more.ariaExpanded = String(!details.hidden);
  }

  const more = h("button", { class: "quiet more", "aria-expanded": "false", onclick: () => attempt(toggle) }, "Details");
  const link = (event) => (event.preventDefault(), choose(step.index));
  const item = h(
    "li",
    { id: `step-${step.index}`, tabindex: -1, class: classes({ step: true, [step.kind]: true, guilty, quoted: evidence.length, "on-path": view.path.includes(step.index) }) },
    h("a", { class: "index", href: runLink(view.run.trace_id, step.index), title: "Link to this step", onclick: link }, step.index),
    h(
      "div",
      { class: "who" },
      h("strong", {}, clip(step.agent, 60)),
      h("span", { class: "muted" }, clip([words(step.kind), step.recipient && `to ${step.recipient}`].filter(Boolean).join(" "), 80)),
      guilty && badge("cause", "solid"),
      step.index === view.run.symptom?.when && badge("failure", "warning"),
      view.label?.causes.some((cause) => cause.when === step.index) && badge("labelled"),
      more,
    ),
    text,
    step.error && step.error !== step.content && h("div", { class: "error" }, highlighted(step.error, evidence)),
    details,
  );
  return item;
}

function highlighted(text, evidence) {
  const found = evidence.map((item) => ({ ...item, start: item.quote ? text.indexOf(item.quote) : -1 }));
  const parts = [];
  let done = 0;
  for (const { start, quote, rule } of found.sort((a, b) => a.start - b.start)) {
    if (start < done) continue;
    parts.push(text.slice(done, start), h("mark", { title: rule }, quote));
    done = start + quote.length;
  }
  return [parts, text.slice(done)];
}

function inputs({ instructions, input, span, attributes }) {
  const section = (title, entries) =>
    entries.length > 0 &&
    h("details", {}, h("summary", {}, title), h("dl", {}, entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])));
  const spoken = (part) => (typeof part?.content === "string" ? part.content : JSON.stringify(part));
  const messages = (input ?? []).map((message) => [message?.role, [message?.parts ?? message].flat().map(spoken).join("\n")]);
  return [
    section("Input", messages.length || !instructions ? messages : [["instructions", instructions]]),
    section(`Span ${clip(span ?? "", 80)}`, Object.entries(attributes)),
  ];
}
