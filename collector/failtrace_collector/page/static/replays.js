// The original beside one of its replays, with the words that differ marked.
import { newestOnly } from "./api.js";
import { badge, h, put, select } from "./dom.js";
import { clip, count, moment, runLink } from "./format.js";

export function replays(page) {
  const { run, verdict, replays } = page.view;
  const tried = verdict?.verification?.tried ?? [];
  const proof = tried.find((trial) => trial.when === verdict.verification.when && trial.flipped && !trial.note)?.trace_id;
  const purpose = (replay) => {
    const trial = tried.find((each) => each.trace_id === replay.trace_id);
    return trial ? `step ${trial.when}, ${trial.source}` : replay.labelled ? "injected fault" : moment(replay.start_ns);
  };
  const options = replays.map((replay) => [replay.trace_id, `${replay.outcome} · ${purpose(replay)} · ${replay.trace_id.slice(0, 8)}`]);
  const stored = (id) => replays.find((replay) => replay.trace_id === id)?.trace_id;
  const first = run.replay_of ? run.trace_id : stored(page.chosen.replay) ?? stored(proof) ?? replays[0]?.trace_id;
  if (!first) return null;

  const body = h("div", { class: "beside" });
  const getDiff = newestOnly();
  async function compare(replay) {
    const ids = [run.replay_of ?? run.trace_id, replay];
    try {
      const diff = await getDiff(`/page/runs/${encodeURIComponent(ids[0])}/diff/${ids[1]}`);
      if (diff) put(body, columns(diff, ids));
    } catch (error) {
      put(body, remark(error.message));
    }
  }
  compare(first);
  const chooser = !run.replay_of && options.length > 1 && select("Replay", options, first, (id) => compare((page.chosen.replay = id)));
  return [h("h2", {}, "The original beside its replay", chooser), body];
}

const remark = (text) => h("p", { class: "muted" }, text);

function columns({ outcomes, rows, more }, ids) {
  const title = (text, side) => h("h3", {}, h("a", { href: runLink(ids[side]) }, text), badge(outcomes[side], outcomes[side]));
  const cell = (step, tone, tag) =>
    h(
      "div",
      { class: step ? `cell ${tone}` : "cell" },
      step && [h("strong", {}, `${step.index} ${clip(step.agent, 40)}`), step.segments.map(({ text, changed }) => (changed ? h(tag, {}, text) : text))],
    );
  return [
    ["Original", "Replay"].map(title),
    !rows.length && remark("Every step is the same."),
    rows.map((row) => [row.same_before > 0 && remark(`${count(row.same_before, "step")} the same in both`), cell(row.original, "before", "del"), cell(row.replay, "after", "ins")]),
    more > 0 && remark(`${count(more, "more step")} changed`),
  ];
}
