// The verdict and the other suspects.
import { badge, h } from "./dom.js";
import { clip, runLink, words } from "./format.js";

const SUSPECTS = 6;
const WEAK = 0.5;

function stepLink({ view, choose }, index, ...content) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(index);
  };
  return h("a", { href: runLink(view.run.trace_id, index), onclick }, content.length ? content : `step ${index}`);
}

export function verdictCard(page) {
  const { run, verdict, summary } = page.view;
  const blamed = verdict?.status === "blamed";
  const fact = (name, ...value) => [h("dt", {}, name), h("dd", {}, value)];
  const warnings = verdict?.warnings ?? run.gaps.map((gap) => gap.text);
  return h(
    "section",
    { class: `card verdict ${blamed ? "blamed" : ""}`, "aria-label": "Verdict" },
    h(
      "div",
      { class: "title" },
      h("h2", {}, blamed ? stepLink(page, verdict.when, `${clip(verdict.who, 80)}, step ${verdict.when}`) : absence(run, verdict, summary)),
      blamed && badge(words(verdict.category), "failed"),
      verdict?.verification?.verified ? badge("verified by replay", "passed") : blamed && verdict.confidence < WEAK && badge("weak evidence", "warning"),
      verdict && h("span", { class: "muted method" }, method(verdict)),
    ),
    verdict && h("p", { class: "why" }, verdict.error ?? verdict.why),
    h(
      "dl",
      {},
      run.symptom && fact("Symptom", clip(run.symptom.text, 400), run.symptom.when != null && [" (", stepLink(page, run.symptom.when), ")"]),
      run.symptom?.kind !== "wrong_answer" && [
        run.answer && fact("Answer", clip(run.answer, 240)),
        run.expected && fact("Expected", clip(run.expected, 240)),
      ],
      verdict?.fix && fact("Fix", clip(verdict.fix, 400)),
      verdict?.verification && fact("Replay", replayResult(verdict)),
      warnings.map((warning) => fact("Warning", h("span", { class: "warning" }, warning))),
    ),
  );
}

function absence(run, verdict, summary) {
  if (summary.status === "pending") return "Looking for the decisive step…";
  if (verdict) return verdict.status === "error" ? "No verdict" : "Inconclusive";
  return { passed: "This run passed", unknown: "This run ended cleanly, and nobody has judged it" }[run.outcome] ?? "No verdict";
}

function method(verdict) {
  const name = verdict.model ? `${verdict.method} with ${verdict.model}` : verdict.method;
  return verdict.status === "blamed" ? `confidence ${verdict.confidence.toFixed(2)} · ${name}` : name;
}

function replayResult({ verification, when }) {
  const flips = verification.tried.filter((trial) => trial.flipped);
  const proof = verification.verified && flips.find((trial) => trial.when === when && !trial.note);
  if (proof) return `Corrected, the run succeeds ${proof.flipped} of ${proof.trials} times; unchanged, ${proof.control_flipped} of ${proof.control_trials}.`;
  return flips.length ? `Correcting step ${flips[0].when} flipped the outcome, but ${flips[0].note}.` : "No correction flipped the outcome.";
}

export function suspects(page) {
  const ranked = (page.view.verdict?.suspects ?? []).filter((suspect, rank) => rank < SUSPECTS || suspect.cause);
  const item = (suspect) =>
    h(
      "li",
      { class: suspect.cause ? "cause" : "" },
      stepLink(page, suspect.when, h("strong", {}, clip(suspect.who, 40)), `, step ${suspect.when}`),
      h("span", { class: "muted number" }, suspect.score.toFixed(2)),
      h("progress", { max: 1, value: suspect.score, "aria-label": "Score" }),
      [...new Set(suspect.evidence.map((evidence) => evidence.rule))].slice(0, 3).map((rule) => h("code", {}, rule)),
    );
  return ranked.length > 0 && h("section", { class: "card" }, h("h2", {}, "Suspects"), h("ol", { class: "suspects" }, ranked.map(item)));
}
