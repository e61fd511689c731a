// The run view: the verdict, the lanes, the steps and the replays, kept in step with each other.
import { attempt, call, get, poll } from "./api.js";
import { actions } from "./actions.js";
import { badge, h, keys, put } from "./dom.js";
import { clip, count, duration, moment, runLink } from "./format.js";
import { lanes } from "./lanes.js";
import { replays } from "./replays.js";
import { stepList } from "./steps.js";
import { suspects, verdictCard } from "./verdict.js";

export async function show(main, reference) {
  const choices = await get("/page/choices");
  let view, list, chart, selected;

  function choose(index) {
    if (!view.steps.some((step) => step.index === index)) return;
    selected = index;
    history.replaceState(null, "", runLink(view.run.trace_id, index));
    chart.select(index);
    list.select(index);
  }

  function move(by) {
    const position = view.steps.findIndex((step) => step.index === (selected ?? view.verdict?.when));
    choose(view.steps[position + by]?.index);
  }

  async function load() {
    view = await get(`/page/runs/${view?.run.trace_id ?? reference}`);
    view.quotes = Map.groupBy((view.verdict?.suspects ?? []).filter(isCause).flatMap((suspect) => suspect.evidence), (item) => item.when);
    const page = { view, choices, choose, reload: load };
    chart = lanes(page);
    list = stepList(page);
    document.title = `${clip(view.run.task || view.run.trace_id, 60)} · failtrace`;
    put(
      main,
      heading(view.run, view.steps.length),
      verdictCard(page),
      chart.element,
      h("div", { class: "columns" }, h("div", {}, list.element, replays(page)), h("aside", {}, suspects(page), actions(page))),
    );
    chart.select(selected ?? view.verdict?.when);
  }

  await load();
  const linked = new URLSearchParams(location.search).get("step");
  if (linked) choose(Number(linked));
  keys("j k step · b blamed step · o open step", {
    j: () => move(1),
    k: () => move(-1),
    b: () => choose(view.verdict?.when),
    o: () => list.toggle(selected ?? view.verdict?.when),
  });
  poll(async () => {
    if (document.activeElement.matches("input, select")) return;
    const summary = await call("summary", { trace_id: view.run.trace_id }).catch(() => view.summary);
    if (JSON.stringify(summary) !== JSON.stringify(view.summary)) await attempt(load);
  });
}

const isCause = (suspect, rank) => suspect.cause || rank === 0;

function heading(run, steps) {
  const facts = [
    clip([run.service, run.version].filter(Boolean).join(" "), 60),
    clip(run.name, 60),
    moment(run.start_ns),
    count(steps, "step"),
    run.end_ns > run.start_ns && duration(run.end_ns - run.start_ns),
    run.tokens && count(run.tokens, "token"),
    run.trace_id,
  ];
  return h(
    "section",
    { class: "heading" },
    h("h1", { title: clip(run.task, 2000) }, badge(run.outcome, run.outcome), clip(run.task || run.name || "Run", 400)),
    h(
      "p",
      { class: "muted" },
      facts.filter(Boolean).join(" · "),
      run.replay_of && [" · ", h("a", { href: runLink(run.replay_of) }, `a replay of ${run.replay_of.slice(0, 12)}`)],
    ),
  );
}
