// Agents as lanes. Steps are evenly spaced in time order, since one slow call would squeeze the rest to a point.
import { classes, h, put, svg } from "./dom.js";
import { clip, duration, words } from "./format.js";

const LANE = 36;
const TOP = 22;
const MARGIN = 44;
const AXIS = 34;
const NARROWEST = 7;
const MOST_LANES = 16;

export function lanes({ view, choose }) {
  const { steps, verdict, run } = view;
  const agents = [...new Set(steps.map((step) => step.agent))];
  const names = agents.length > MOST_LANES ? [...agents.slice(0, MOST_LANES - 1), "others"] : agents;
  const laneOf = new Map(agents.map((agent, lane) => [agent, Math.min(lane, MOST_LANES - 1)]));
  const positions = new Map(steps.map((step, position) => [step.index, position]));
  const height = TOP + names.length * LANE + AXIS;
  const scroller = h("div", { class: "scroller" });
  let pitch = NARROWEST;
  let cursor, selected;

  const x = (step) => MARGIN + positions.get(step.index) * pitch;
  const y = (step) => TOP + (laneOf.get(step.agent) + 0.5) * LANE;
  const at = (index) => steps[positions.get(index)];

  function curve(through) {
    const bends = through.slice(1).map((step, position) => {
      const from = through[position];
      const middle = (x(from) + x(step)) / 2;
      return `C${middle} ${y(from)} ${middle} ${y(step)} ${x(step)} ${y(step)}`;
    });
    return through.length > 1 ? `M${x(through[0])} ${y(through[0])}${bends.join("")}` : "";
  }

  function node(step, onPath) {
    const guilty = step.index === verdict?.when;
    const size = guilty ? 8 : Math.min(onPath ? 7 : 6, pitch / 2 - 1.2);
    const shape = step.kind.startsWith("tool")
      ? svg("rect", { x: x(step) - size, y: y(step) - size, width: 2 * size, height: 2 * size, rx: size / 3 })
      : svg("circle", { cx: x(step), cy: y(step), r: size });
    return svg(
      "g",
      { class: classes({ node: true, [step.kind]: true, guilty, "on-path": onPath, erred: step.error }), onclick: () => choose(step.index) },
      svg("title", {}, `${step.index} · ${clip(step.agent, 60)} · ${words(step.kind)}\n${clip(step.content, 200)}`),
      guilty && svg("circle", { class: "halo", cx: x(step), cy: y(step), r: 15 }),
      shape,
    );
  }

  function flag(step, text, tone) {
    return step && svg("text", { class: `flag ${tone}`, x: x(step), y: y(step) - (tone === "guilty" ? 20 : 13) }, text);
  }

  function tick(step) {
    const elapsed = run.start_ns && step.time_ns >= run.start_ns && run.end_ns - run.start_ns >= 1e6;
    return [
      svg("text", { class: "tick", x: x(step), y: height - 20 }, step.index),
      elapsed && svg("text", { class: "tick faint", x: x(step), y: height - 6 }, duration(step.time_ns - run.start_ns)),
    ];
  }

  function draw() {
    pitch = Math.max(NARROWEST, (scroller.clientWidth - 2 * MARGIN) / Math.max(1, steps.length - 1));
    const width = Math.floor(Math.max(scroller.clientWidth, 2 * MARGIN + pitch * (steps.length - 1)));
    const path = new Set(view.path);
    const every = [1, 2, 5, 10].find((number) => number * pitch >= 64);
    cursor = svg("circle", { class: "cursor", r: 0 });
    put(
      scroller,
      svg(
        "svg",
        { width, height, role: "img", "aria-label": "Each agent's steps in time order" },
        names.map((_, lane) => svg("path", { class: "lane", d: `M0 ${TOP + (lane + 0.5) * LANE}H${width}` })),
        svg("path", { class: "order", d: curve(steps) }),
        svg("path", { class: "path", "stroke-width": Math.min(2.5, pitch / 6), d: curve(view.path.map(at)) }),
        steps.filter((_, position) => position % every === 0).map(tick),
        steps.filter((step) => step.index !== verdict?.when).map((step) => node(step, path.has(step.index))),
        at(verdict?.when) && node(at(verdict.when), true),
        flag(at(verdict?.when), "cause", "guilty"),
        run.symptom?.when !== verdict?.when && flag(at(run.symptom?.when), "failure", "symptom"),
        cursor,
      ),
    );
    select(selected);
  }

  function select(index) {
    selected = index;
    const step = at(index);
    if (!step || !cursor) return;
    const ring = { cx: x(step), cy: y(step), r: index === verdict?.when ? 0 : 12 };
    for (const [name, value] of Object.entries(ring)) cursor.setAttribute(name, value);
    const left = x(step) - scroller.scrollLeft;
    if (left < MARGIN || left > scroller.clientWidth - MARGIN) scroller.scrollLeft = x(step) - scroller.clientWidth / 2;
  }

  const labels = names.map((name) => h("div", { class: classes({ line: true, guilty: name === verdict?.who }), title: name }, name));
  const legend = [["message", "message"], ["tool_call", "tool call"], ["tool_result", "tool result"], ["erred", "error"], ["on-path", "path to the failure"]];
  new ResizeObserver(draw).observe(scroller);
  const element = h(
    "section",
    { class: "card lanes", hidden: !steps.length },
    h("div", { class: "names" }, labels),
    scroller,
    h("div", { class: "legend muted" }, legend.map(([kind, text]) => h("span", { class: kind }, text))),
  );
  return { element, select };
}
