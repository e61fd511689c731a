// The run view. It reads the run again every two seconds, and redraws the parts that have changed.
import { attempt, get, newestOnly, poll } from "./api.js";
import { actions, history as editHistory, mark } from "./actions.js";
import { curve } from "./curve.js";
import { badge, h, keys, put, update } from "./dom.js";
import { clip, count, duration, listLink, moment, runLink } from "./format.js";
import { lanes } from "./lanes.js";
import { markdown } from "./markdown.js";
import { replays } from "./replays.js";
import { stepList } from "./steps.js";
import { READING_LIST, isLead, laterFailures, suspects, verdictCard } from "./verdict.js";

const LONG_TASK = 160;

export async function show(main, reference) {
  const page = await openRun(main, reference, await get("/page/choices"));
  page.onChoose = (index) => history.replaceState(null, "", runLink(page.view.run.trace_id, index));
  const linked = new URLSearchParams(location.search).get("step");
  if (linked) page.choose(Number(linked), { open: true });
  keys("/ search · j k step · o open · b blamed step", stepKeys(() => page));
  poll(page.reload);
}

export const stepKeys = (page) => ({
  "/": () => page()?.steps.focusSearch(),
  j: () => page()?.choose(page().steps.neighbour(1)),
  k: () => page()?.choose(page().steps.neighbour(-1)),
  b: () => page()?.choose(page().view.verdict?.when, { open: true }),
  o: () => page()?.selected != null && attempt(() => page().steps.toggle(page().selected)),
});

/** Shows a run in `container`, and returns the state that its parts share. */
export async function openRun(container, reference, choices) {
  const getView = newestOnly();
  const page = { choices, path: [], chosen: {}, reload, choose, mark: (outcome) => mark(page, outcome) };
  const redraws = [];
  let pathOf;

  /** An element that is drawn again when `inputs` changes. */
  function part(tag, attributes, inputs, draw) {
    const element = h(tag, attributes);
    let drawn;
    redraws.push(() => {
      const state = JSON.stringify(inputs(page.view));
      if (state !== drawn) update(element, () => draw(page));
      drawn = state;
    });
    return element;
  }

  function choose(index, { open = false } = {}) {
    if (!page.positions.has(index)) return;
    page.selected = index;
    page.onChoose?.(index);
    page.lanes.select(index);
    page.steps.reveal(index);
    if (open) attempt(async () => (await page.steps.open([index]), page.selected === index && page.steps.reveal(index)));
  }

  function receive(view) {
    page.view = { ...view, steps: view.steps ?? page.view.steps };
    page.positions = new Map(page.view.steps.map((step, position) => [step.index, position]));
    Object.assign(page, highlights(view));
  }

  async function redraw() {
    await page.steps.refresh();
    for (const redrawPart of redraws) redrawPart();
    const { run, verdict, steps_version } = page.view;
    document.title = `${clip(run.task || run.trace_id, 60)} · failtrace`;
    const wanted = JSON.stringify([steps_version, verdict?.when, run.symptom?.when, [...page.roles]]);
    if (wanted === pathOf) return;
    pathOf = wanted;
    showPath([]);
    // Finding the path is slow on a long run, so nothing waits for it.
    if (page.positions.has(verdict?.when) && !isLead(verdict)) {
      get(`/page/runs/${run.trace_id}/path/${verdict.when}`).then((path) => wanted === pathOf && showPath(path), () => (pathOf = null));
    }
  }

  function showPath(path) {
    page.path = path;
    page.lanes.draw();
    page.steps.draw();
  }

  async function reload() {
    const view = await getView(`/page/runs/${page.view.run.trace_id}?known=${page.view.steps_version}`).catch((error) => {
      if (error.status !== 404) throw error;
      gone.hidden = false;
    });
    if (!view) return;
    gone.hidden = true;
    receive(view);
    await redraw();
  }

  receive(await getView(`/page/runs/${reference}`));
  page.steps = stepList(page);
  page.lanes = lanes(page);
  const gone = h("p", { class: "notice gone", role: "status", hidden: true }, "This run has been deleted. What you see is the last of it.");
  const card = (name, ...rest) => part("section", { class: `card ${name}` }, ...rest);
  const layout = [
    gone,
    part("section", { class: "heading" }, (view) => [view.run, view.steps_version], heading),
    part("div", {}, (view) => [view.run, view.summary, view.verdict, view.latest, view.label, view.steps_version, view.turns], verdictCard),
    card("conversation", (view) => view.turns, conversation),
    card("curve", (view) => [view.curve, view.verdict?.when, view.verdict?.certainty], curve),
    page.lanes.element,
    h(
      "div",
      { class: "columns" },
      h("div", {}, page.steps.element, card("replay", (view) => [view.replays, view.verdict?.verification], replays)),
      h(
        "aside",
        {},
        card("actions", (view) => [view.run, view.verdict, view.label, view.undoable], actions),
        card("others", (view) => view.verdict, suspects),
        card("history", (view) => view.history, editHistory),
      ),
    ),
  ];
  await redraw();
  put(container, layout);
  return page;
}

/** The steps that the verdict points at, and the quotes to mark in each step. */
function highlights(view) {
  const { verdict } = view;
  const roles = new Map();
  const quotes = new Map();
  for (const { origin, certainty } of laterFailures(view)) {
    const role = certainty === "lead" ? { name: "lead", flag: "lead", tone: "warning" } : { name: "guilty", flag: "cause", tone: "solid" };
    roles.set(origin.when, { ...role, text: `${role.flag} for a later turn` });
  }
  if (verdict?.status !== "blamed") return { roles, quotes };
  const lead = isLead(verdict);
  const pointed = verdict.suspects.filter((suspect, rank) => (lead ? rank < READING_LIST : suspect.cause || suspect.when === verdict.when));
  const role = (rank) =>
    lead ? { name: "lead", text: `lead ${rank + 1}`, flag: rank + 1, tone: "warning" } : { name: "guilty", text: verdict.origin ? "took it over" : "cause", tone: "solid" };
  for (const [rank, when] of [...new Set([verdict.when, ...pointed.map((suspect) => suspect.when)])].entries()) roles.set(when, role(rank));
  for (const { when, quote } of pointed.flatMap((suspect) => suspect.evidence)) quotes.set(when, [...(quotes.get(when) ?? []), quote]);
  return { roles, quotes };
}

function heading({ view: { run, steps } }) {
  const facts = [
    clip([run.service, run.version].filter(Boolean).join(" "), 60),
    clip(run.name, 60),
    moment(run.start_ns),
    count(steps.length, "step"),
    run.end_ns > run.start_ns && duration(run.end_ns - run.start_ns),
    run.tokens && count(run.tokens, "token"),
    run.trace_id,
  ];
  const chip = (key, value, text) => h("a", { class: "badge", href: listLink({ where: `${key}=${value}` }), title: "Runs with the same" }, clip(text, 60));
  const chips = ([key, value]) => (key === "tags" ? value.split(",").map((tag) => chip(key, tag, `#${tag}`)) : chip(key, value, `${key}: ${value}`));
  return [
    h("h1", { title: clip(run.task, 2000) }, badge(run.outcome, run.outcome), clip(run.task || run.name || "Run", 400)),
    h(
      "p",
      { class: "muted" },
      facts.filter(Boolean).join(" · "),
      run.replay_of && [" · ", h("a", { href: runLink(run.replay_of) }, `a replay of ${run.replay_of.slice(0, 12)}`)],
    ),
    run.task.length > LONG_TASK && h("details", {}, h("summary", { class: "muted" }, "The whole task"), h("div", { class: "card text" }, markdown(run.task, []))),
    h("p", { class: "chips" }, Object.entries(run.metadata).map(chips)),
  ];
}

function conversation({ view: { run, turns } }) {
  const turn = (other) => {
    const { origin, certainty } = turns.find((each) => each.origin?.trace_id === other.trace_id) ?? {};
    return h(
      "li",
      { "aria-current": other.trace_id === run.trace_id && "true" },
      h("a", { class: "line", href: runLink(other.trace_id, origin?.when) }, clip(other.task || other.name || other.trace_id, 200)),
      origin && (certainty === "lead" ? badge(`lead: step ${origin.when}`, "warning") : badge(`cause: step ${origin.when}`, "solid")),
      other.outcome !== "unknown" && badge(other.outcome, other.outcome),
    );
  };
  const all = listLink({ conversation: run.conversation, service: run.service });
  return turns.length > 1 && [h("h2", {}, "Conversation ", h("a", { href: all }, clip(run.conversation, 60))), h("ol", {}, turns.map(turn))];
}
