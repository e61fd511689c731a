// The steps, each folded to one line until it is opened. A long run also hides the stretches that no verdict touches.
import { attempt, get, newestOnly } from "./api.js";
import { labelForm } from "./actions.js";
import { badge, classes, h, put, update } from "./dom.js";
import { clip, count, runLink, words } from "./format.js";
import { markdown, marked, occurrences, unformatted } from "./markdown.js";

const ALL_OPEN = 14;
const ALL_LISTED = 40;
const AROUND = 2;
const AT_ONCE = 200;
const LONG_TEXT = 900;

export function stepList(page) {
  const base = `/page/runs/${page.view.run.trace_id}`;
  const list = h("ol", { class: "steps" });
  const status = h("span", { class: "muted", role: "status" });
  const getMatches = newestOnly();
  const [listed, opened, unclamped, detailed, offered] = Array.from({ length: 5 }, () => new Set());
  const [texts, details, rows] = [new Map(), new Map(), new Map()];
  let version, matches, shownMatches, searched = [];

  async function open(indexes) {
    const missing = indexes.filter((index) => !texts.has(index));
    for (let start = 0; start < missing.length; start += AT_ONCE) {
      const found = await get(`${base}/texts?${missing.slice(start, start + AT_ONCE).map((index) => `step=${index}`).join("&")}`);
      for (const [index, text] of Object.entries(found)) texts.set(Number(index), text);
    }
    for (const index of indexes) opened.add(index);
    draw();
  }

  async function toggle(index) {
    if (opened.delete(index)) draw();
    else await open([index]);
  }

  async function toggleDetails(index) {
    if (!details.has(index)) details.set(index, inputs(await get(`${base}/steps/${index}`), texts.get(index)));
    if (!detailed.delete(index)) detailed.add(index);
    draw();
  }

  function fold(hidden) {
    const unfold = (steps) => {
      for (const step of steps) listed.add(step.index);
      draw();
      rows.get(steps[0].index).element.focus({ preventScroll: true });
    };
    const button = (steps) =>
      h("button", { class: "quiet", onclick: () => unfold(steps) }, `Show ${count(steps.length, "step")} (${steps[0].index} to ${steps.at(-1).index})`);
    const ends = hidden.length > AT_ONCE ? [hidden.slice(0, AT_ONCE / 2), hidden.slice(-AT_ONCE / 2)] : [hidden];
    return h("li", { class: "fold" }, ends.map(button));
  }

  /** A row is built again only if something in it has changed, so that selections and typing survive updates. */
  function rowOf(step) {
    const { index } = step;
    const state = {
      role: page.roles.get(index),
      quotes: page.quotes.get(index) ?? [],
      onPath: page.path.includes(index),
      isOpen: opened.has(index) && texts.has(index),
      isWhole: unclamped.has(index),
      hasDetails: detailed.has(index) && details.has(index),
      isSymptom: index === page.view.run.symptom?.when,
      isCurrent: index === page.selected,
      line: matches?.[index] ?? (step.kind === "message" ? unformatted(step.line) : step.line),
      searched,
    };
    const key = JSON.stringify(state);
    if (rows.get(index)?.key !== key) rows.set(index, { key, element: row(step, state) });
    return rows.get(index).element;
  }

  function row(step, { role, quotes, onPath, isOpen, isWhole, hasDetails, isSymptom, isCurrent, line }) {
    const { index } = step;
    const link = (event) => (event.preventDefault(), page.choose(index));
    const head = h(
      "button",
      { class: "head", id: `head-${index}`, "aria-expanded": String(isOpen), onclick: () => attempt(() => toggle(index)) },
      h("strong", {}, clip(step.agent, 40)),
      (step.kind !== "message" || step.recipient) &&
        h("span", { class: "kind muted" }, clip([words(step.kind), step.recipient && `to ${step.recipient}`].filter(Boolean).join(" "), 60)),
      role && badge(role.text, role.tone),
      isSymptom ? badge("failure", "warning") : step.erred && badge("error", "warning"),
      !isOpen && h("span", { class: "line muted" }, marked(line, occurrences(line, [], searched))),
    );
    return h(
      "li",
      {
        id: `step-${index}`,
        tabindex: -1,
        "aria-current": isCurrent && "step",
        class: classes({ step: true, [step.kind]: true, [role?.name]: role, "on-path": onPath }),
      },
      h("a", { class: "index", href: runLink(page.view.run.trace_id, index), title: "Link to this step", onclick: link }, index),
      head,
      isOpen && body(step, quotes, isWhole, hasDetails),
    );
  }

  function body(step, quotes, isWhole, hasDetails) {
    const { index } = step;
    const { content, error } = texts.get(index);
    const isCode = step.kind === "tool_call" || /^\s*[[{]["[{\s]/.test(content) || (step.kind === "tool_result" && !/^(#+ |\|)|\*\*/m.test(content));
    const isLong = content.length > LONG_TEXT || content.split("\n").length > 16;
    const shown = (isCode ? marked : markdown)(content, occurrences(content, quotes, searched));
    const text = h("div", { class: classes({ text: true, code: isCode, clamped: isLong && !isWhole }) }, shown);
    requestAnimationFrame(() => {
      const mark = text.querySelector("mark.found") ?? text.querySelector("mark");
      if (mark && mark.offsetTop > text.clientHeight - 60) text.scrollTop = mark.offsetTop - text.clientHeight / 3;
    });
    const button = (id, label, onclick, expanded) => h("button", { class: "quiet", id: `${id}-${index}`, "aria-expanded": String(expanded), onclick }, label);
    const resize = () => (unclamped.delete(index) || unclamped.add(index), draw());
    return [
      text,
      error && error !== content && h("div", { class: "error" }, marked(error, occurrences(error, quotes, searched))),
      h(
        "div",
        { class: "tools" },
        isLong && button("whole", isWhole ? "Show less" : `Show all ${count(content.length, "character")}`, resize, isWhole),
        button("details", "Details and blame", () => attempt(() => toggleDetails(index)), hasDetails),
      ),
      hasDetails && h("div", { class: "details" }, details.get(index), labelForm(page, step)),
    ];
  }

  function draw() {
    const { steps } = page.view;
    update(list, () => {
      if (matches) {
        const found = steps.filter((step) => step.index in matches);
        const more = () => ((shownMatches += AT_ONCE), draw());
        return [
          found.slice(0, shownMatches).map(rowOf),
          found.length > shownMatches && h("li", { class: "fold" }, h("button", { class: "quiet", onclick: more }, "Show more")),
        ];
      }
      const items = [];
      let hidden = [];
      for (const step of [...steps, null]) {
        if (step && steps.length > ALL_LISTED && !listed.has(step.index)) {
          hidden.push(step);
          continue;
        }
        items.push(hidden.length > AROUND ? fold(hidden) : hidden.map(rowOf), step && rowOf(step));
        hidden = [];
      }
      return items;
    });
  }

  function listAround(index) {
    const position = page.positions.get(index);
    for (const step of page.view.steps.slice(Math.max(0, position - AROUND), position + AROUND + 1)) listed.add(step.index);
  }

  /** Opens the steps that matter now. Each is opened once, so one that the reader closed stays closed. */
  async function refresh() {
    const { steps, steps_version, run, verdict } = page.view;
    if (version !== steps_version) for (const cache of [texts, details, rows]) cache.clear();
    version = steps_version;
    const exists = (index) => page.positions.has(index);
    const pointed = [...page.roles.keys(), ...page.quotes.keys()].filter(exists);
    const ends = [run.symptom?.when, steps.at(-1)?.index].filter(exists);
    for (const index of [steps[0]?.index, ...pointed, ...ends].filter(exists)) listAround(index);
    if (!verdict) for (const step of [...steps.slice(0, ALL_LISTED / 2), ...steps.slice(-ALL_LISTED / 2)]) listed.add(step.index);
    const wanted = steps.length <= ALL_OPEN ? steps.map((step) => step.index) : [...pointed, ...ends];
    const fresh = wanted.filter((index) => !offered.has(index));
    for (const index of fresh) offered.add(index);
    await open([...fresh, ...opened].filter(exists));
  }

  async function search() {
    const text = box.value.trim();
    const found = await getMatches(`${base}/search?${new URLSearchParams({ text })}`);
    if (!found || text !== box.value.trim()) return;
    [matches, shownMatches, searched] = text ? [found, AT_ONCE, text.split(/\s+/)] : [null, 0, []];
    put(status, matches && `${count(Object.keys(matches).length, "step")} of ${page.view.steps.length.toLocaleString("en")}`);
    draw();
  }

  function reveal(index) {
    if (matches && !(index in matches)) {
      [box.value, matches, searched] = ["", null, []];
      put(status);
    }
    if (matches) shownMatches = Math.max(shownMatches, Object.keys(matches).indexOf(String(index)) + 1);
    listAround(index);
    draw();
    rows.get(index).element.focus({ preventScroll: true });
    rows.get(index).element.scrollIntoView({ block: "nearest" });
  }

  /** The step `by` places from the selected one, among the matches if there is a search. */
  function neighbour(by) {
    const steps = page.view.steps.filter((step) => !matches || step.index in matches);
    const position = steps.findIndex((step) => step.index === (page.selected ?? page.view.verdict?.when));
    return steps[position < 0 ? 0 : position + by]?.index;
  }

  function toggleAll() {
    const shown = [...list.querySelectorAll(".step")].map((item) => Number(item.id.slice("step-".length)));
    if (shown.some((index) => !opened.has(index))) return open(shown);
    opened.clear();
    draw();
  }

  const box = h("input", {
    type: "search",
    "aria-label": "Search this run",
    placeholder: "Search this run",
    oninput: () => attempt(search),
    onkeydown: (event) => event.key === "Enter" && attempt(async () => (await search(), page.choose(neighbour(1), { open: true }))),
  });
  const bar = h("div", { class: "bar" }, box, status, h("button", { class: "quiet", onclick: () => attempt(toggleAll) }, "Open or fold all"));
  const element = h("section", { class: "card flush", "aria-label": "Steps" }, bar, list);
  return { element, refresh, draw, reveal, neighbour, open, toggle, focusSearch: () => box.focus() };
}

function inputs({ instructions, input, span, attributes }, { content }) {
  const section = (title, entries) =>
    entries.length > 0 &&
    h("details", {}, h("summary", {}, title), h("dl", {}, entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])));
  const spoken = (part) => (typeof part?.content === "string" ? part.content : JSON.stringify(part));
  const messages = (input ?? []).map((message) => [message?.role, [message?.parts ?? message].flat().map(spoken).join("\n")]);
  return [
    section("Input", messages.length || !instructions ? messages : [["instructions", instructions]]),
    section("Raw output", [["text", content]]),
    section(`Span ${clip(span ?? "", 80)}`, Object.entries(attributes)),
  ];
}
