// The original beside one of its replays, with the steps that differ marked.
import { attempt, get } from "./api.js";
import { badge, classes, h, put, select } from "./dom.js";
import { clip, count, moment, runLink } from "./format.js";

const ROWS = 60;

export function replays({ view }) {
  const { run, verdict } = view;
  const tried = verdict?.verification?.tried ?? [];
  const proof = tried.find((trial) => trial.when === verdict.when && trial.flipped && !trial.note)?.trace_id;
  const purpose = (replay) => {
    const trial = tried.find((each) => each.trace_id === replay.trace_id);
    return trial ? `step ${trial.when}, ${trial.source}` : replay.labelled ? "injected fault" : moment(replay.start_ns);
  };
  const others = view.replays.map((replay) => [replay.trace_id, `${replay.outcome} · ${purpose(replay)} · ${replay.trace_id.slice(0, 8)}`]);
  const first = run.replay_of ?? others.find(([id]) => id === proof)?.[0] ?? others[0]?.[0];
  if (!first) return null;

  const body = h("div", { class: "beside" });
  async function compare(id) {
    const other = await get(`/page/runs/${encodeURIComponent(id)}`);
    put(body, run.replay_of ? columns(other, view) : columns(view, other));
  }
  compare(first).catch((error) => put(body, h("p", { class: "muted" }, error.message)));
  return h(
    "section",
    { class: "card replay" },
    h("h2", {}, "The original beside its replay", others.length > 1 && select("Replay", others, first, (id) => attempt(() => compare(id)))),
    body,
  );
}

// By each agent's own order, since parallel branches interleave differently from run to run.
function paired(original, replay) {
  const unpaired = [...replay];
  const pairs = original.map((step) => {
    const at = unpaired.findIndex((other) => other.agent === step.agent);
    return [step, at < 0 ? undefined : unpaired.splice(at, 1)[0]];
  });
  for (const step of unpaired) {
    const at = pairs.findLastIndex(([, other]) => other && other.index < step.index);
    pairs.splice(at + 1, 0, [undefined, step]);
  }
  return pairs;
}

function columns(original, replay) {
  const pairs = paired(original.steps, replay.steps);
  const { length } = pairs;
  const differ = ([before, after]) => before?.content !== after?.content || before?.agent !== after?.agent;
  const parting = pairs.findIndex(differ);
  const start = Math.max(0, parting - 1);
  const title = (text, { run }) => h("h3", {}, h("a", { href: runLink(run.trace_id) }, text), badge(run.outcome, run.outcome));
  const cell = (step, tone) =>
    h("div", { class: classes({ cell: true, [tone]: step }) }, step && [h("strong", {}, `${step.index} ${clip(step.agent, 40)}`), clip(step.content, 300)]);
  const remark = (text) => h("p", { class: "muted" }, text);
  return [
    title("Original", original),
    title("Replay", replay),
    parting < 0 && remark("Every step is the same."),
    start > 0 && remark(`${count(start, "earlier step")}, the same in both`),
    parting >= 0 && pairs.slice(start, start + ROWS).map((pair) => pair.map((step, side) => cell(step, differ(pair) ? ["before", "after"][side] : "same"))),
    parting >= 0 && length > start + ROWS && remark(count(length - start - ROWS, "later step")),
  ];
}
