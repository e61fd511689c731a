// The verdict that stands, the commands that come next, and the other suspects.
import { badge, command, h } from "./dom.js";
import { clip, percent, runLink, words } from "./format.js";
import { unformatted } from "./markdown.js";

const SUSPECTS = 6;
export const READING_LIST = 3;

const isLabel = (verdict) => verdict?.method === "label";
export const isLead = (verdict) => verdict?.certainty === "lead";
export const byPerson = (view) => view.label?.source === "user" && view.verdict != null;
/** The turns of the conversation whose mistake began in this one. */
export const laterFailures = ({ run, turns }) => turns.filter((turn) => turn.origin?.trace_id === run.trace_id);

/** How sure a verdict or a listed run is. */
export function certaintyBadge(verdict) {
  const tones = { proven: ["proven by replay", "passed"], firm: ["firm", "failed"], lead: ["lead", "warning"] };
  return isLabel(verdict) ? badge("labelled", "info") : badge(...tones[verdict.certainty]);
}

export function stepLink(page, index, ...content) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    page.choose(index, { open: true });
  };
  return h("a", { href: runLink(page.view.run.trace_id, index), onclick }, content.length ? content : `step ${index}`);
}

const place = ({ who, when }) => `${clip(who, 80)}, step ${when}`;

export function verdictCard(page) {
  const { run, verdict, latest, label, summary, commands, steps } = page.view;
  const last = steps.at(-1);
  const blamed = verdict?.status === "blamed";
  const fact = (name, ...value) => [h("dt", {}, name), h("dd", {}, value)];
  const warnings = verdict?.warnings ?? run.gaps.map((gap) => gap.text);
  const isSecondOpinion = blamed && latest?.status === "blamed" && (latest.method !== verdict.method || latest.when !== verdict.when);
  const given = !byPerson(page.view) && run.outcome !== "passed" && label?.causes[0];
  return h(
    "section",
    { class: `card verdict ${isLead(verdict) ? "lead" : blamed ? "blamed" : ""}`, "aria-label": "Verdict" },
    h(
      "div",
      { class: "title" },
      h("h2", {}, blamed ? headline(page) : absence(run, verdict, summary)),
      blamed && !isLead(verdict) && verdict.category && verdict.category !== "other" && badge(words(verdict.category)),
      blamed && certaintyBadge(verdict),
      byPerson(page.view) && !isLabel(verdict) && badge("confirmed", "info"),
      verdict && !isLabel(verdict) && h("span", { class: "muted method" }, method(verdict)),
    ),
    isLead(verdict) && !verdict.origin ? readingList(page) : verdict && h("p", { class: "why" }, verdict.error ?? verdict.why),
    h(
      "dl",
      {},
      verdict?.origin && fact("In this turn", stepLink(page, verdict.when, place(verdict)), " took it over."),
      laterFailures(page.view).map((turn) =>
        fact("Later", h("a", { href: runLink(turn.trace_id) }, "A later turn"), " failed, and points to ", stepLink(page, turn.origin.when, place(turn.origin)), " ", certaintyBadge(turn), ` ${clip(turn.why ?? "", 400)}`)),
      run.symptom && fact("Symptom", clip(run.symptom.text, 400), run.symptom.when != null && [" (", stepLink(page, run.symptom.when), ")"]),
      run.symptom?.kind !== "wrong_answer" && [
        run.answer ? fact("Answer", clip(run.answer, verdict ? 240 : 600)) : !verdict && last && fact("Ends with", stepLink(page, last.index), ` ${last.line}`),
        run.expected && fact("Expected", clip(run.expected, 240)),
      ],
      summary.risk != null && run.outcome === "unknown" && fact("Risk", `${percent(summary.risk)} chance that it failed, by the trained model`),
      verdict?.fix && fact("Fix", clip(unformatted(verdict.fix), 400)),
      verdict?.advice && fact("Advice", clip(verdict.advice, 600)),
      verdict?.verification && fact("Replay", replayResult(verdict)),
      isSecondOpinion && fact("Second opinion", stepLink(page, latest.when, place(latest)), ` (${latest.method}, ${latest.certainty}). ${clip(latest.why ?? "", 300)}`),
      given && fact(`Label (${label.source})`, stepLink(page, given.when, place(given)), given.why && `. ${clip(given.why, 300)}`),
      warnings.map((warning) => fact("Warning", h("span", { class: "warning" }, warning))),
      commands.map(({ purpose, line }) => fact({ prove: "Prove it", check: "Check a fix", judge: "Ask a judge" }[purpose], command(line))),
    ),
  );
}

function headline(page) {
  const { verdict } = page.view;
  const { origin } = verdict;
  const link = origin ? h("a", { href: runLink(origin.trace_id, origin.when) }, place(origin)) : stepLink(page, verdict.when, place(verdict));
  return [isLead(verdict) && h("span", { class: "lead-in" }, "No firm evidence. Start with "), link, origin && h("span", { class: "lead-in" }, " of an earlier turn")];
}

function readingList(page) {
  const { verdict } = page.view;
  const suspects = verdict.suspects.slice(0, READING_LIST);
  const item = (suspect) => h("li", {}, stepLink(page, suspect.when, place(suspect)), " ", reason(page, suspect));
  return suspects.length > 1 ? h("ol", { class: "reading" }, suspects.map(item)) : h("p", { class: "why" }, verdict.why);
}

/** Why a step is suspected, or else what it said. */
function reason({ view, positions }, suspect) {
  const why = suspect.when === view.verdict.when ? view.verdict.why : suspect.why;
  if (why) return clip(why, 600);
  const [evidence] = suspect.evidence;
  const quote = (text) => h("q", { class: "muted" }, clip(unformatted(text), 110));
  return evidence ? [`${words(evidence.rule)}: `, quote(evidence.quote)] : quote(view.steps[positions.get(suspect.when)]?.line ?? "");
}

function absence(run, verdict, summary) {
  if (summary.status === "pending") return "Looking for the decisive step…";
  if (verdict) return verdict.status === "error" ? "No verdict" : "Inconclusive";
  return { passed: "This run passed", unknown: "The outcome is unknown" }[run.outcome] ?? "No verdict";
}

function method(verdict) {
  const name = verdict.model ? `${verdict.method} with ${verdict.model}` : verdict.method;
  return verdict.status === "blamed" ? `confidence ${verdict.confidence.toFixed(2)} · ${name}` : name;
}

function replayResult({ verification }) {
  const { when } = verification;
  const flips = verification.tried.filter((trial) => trial.flipped);
  const proof = verification.verified && flips.find((trial) => trial.when === when && !trial.note);
  if (proof) {
    const counts = `${proof.flipped} of ${proof.trials} times; unchanged, ${proof.control_flipped} of ${proof.control_trials}`;
    return `${proof.correction == null || proof.source === "bisect" ? "With this step sampled again" : "Corrected"}, the run succeeds ${counts}.`;
  }
  if (verification.verified) return "The chance of success falls at this step.";
  if (verification.curve.length) return "Bisecting proved no single step.";
  return flips.length ? `Correcting step ${flips[0].when} flipped the outcome, but ${flips[0].note}.` : "No correction flipped the outcome.";
}

/** Those that the verdict's card does not already name. */
export function suspects(page) {
  const { verdict } = page.view;
  const named = isLead(verdict) && !verdict.origin ? READING_LIST : Number(verdict?.status === "blamed");
  const others = (verdict?.suspects ?? []).filter((suspect, rank) => rank >= named && (suspect.cause || (rank < SUSPECTS && verdict.certainty !== "proven")));
  const item = (suspect) =>
    h(
      "li",
      { class: suspect.cause && "cause" },
      stepLink(page, suspect.when, h("strong", {}, clip(suspect.who, 40)), `, step ${suspect.when}`),
      h("span", { class: "muted number" }, suspect.score.toFixed(2)),
      h("progress", { max: 1, value: suspect.score, "aria-label": "Score" }),
      h("p", {}, suspect.cause && "A further cause. ", reason(page, suspect)),
    );
  return others.length > 0 && [h("h2", {}, named ? "Other suspects" : "Suspects"), h("ol", { class: "suspects" }, others.map(item))];
}
