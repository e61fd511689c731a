// Agents as lanes. Steps are evenly spaced in time order, since one slow call would squeeze the rest to a point.
import { classes, h, put, svg } from "./dom.js";
import { clip, duration, words } from "./format.js";

const LANE = 30;
const TOP = 22;
const MARGIN = 44;
const AXIS = 34;
const NARROWEST = 4.5;
const MOST_LANES = 16;
const LEGEND = { message: "message", tool_call: "tool call", tool_result: "tool result", erred: "error", "on-path": "path to the failure" };

export function lanes(page) {
  const [labels, scroller, legend] = ["names", "scroller", "legend muted"].map((name) => h("div", { class: name }));
  let pitch, laneOf, height, cursor, selected;

  const x = (step) => MARGIN + page.positions.get(step.index) * pitch;
  const y = (step) => TOP + (laneOf.get(step.agent) + 0.5) * LANE;
  const at = (index) => page.view.steps[page.positions.get(index)];

  function curve(through) {
    const bends = through.slice(1).map((step, position) => {
      const from = through[position];
      const middle = (x(from) + x(step)) / 2;
      return `C${middle} ${y(from)} ${middle} ${y(step)} ${x(step)} ${y(step)}`;
    });
    return through.length > 1 ? `M${x(through[0])} ${y(through[0])}${bends.join("")}` : "";
  }

  function node(step, onPath) {
    const role = page.roles.get(step.index)?.name;
    const size = role ? 7 : Math.min(6, pitch / 2 - 1.2);
    const shape = step.kind.startsWith("tool")
      ? svg("rect", { x: x(step) - size, y: y(step) - size, width: 2 * size, height: 2 * size, rx: size / 3 })
      : svg("circle", { cx: x(step), cy: y(step), r: size });
    return svg(
      "g",
      { class: classes({ node: true, [step.kind]: true, [role]: role, "on-path": onPath, erred: step.erred }), onclick: () => page.choose(step.index, { open: true }) },
      svg("title", {}, `${step.index} · ${clip(step.agent, 60)} · ${words(step.kind)}\n${step.line}`),
      role === "guilty" && svg("circle", { class: "halo", cx: x(step), cy: y(step), r: 14 }),
      shape,
    );
  }

  function flag(step, text, tone) {
    return step && svg("text", { class: `flag ${tone}`, x: x(step), y: y(step) - (tone === "guilty" ? 18 : 12) }, text);
  }

  function tick(step) {
    const { start_ns, end_ns } = page.view.run;
    const elapsed = start_ns && step.time_ns >= start_ns && end_ns - start_ns >= 1e6;
    return [
      svg("text", { class: "tick", x: x(step), y: height - 20 }, step.index),
      elapsed && svg("text", { class: "tick faint", x: x(step), y: height - 6 }, duration(step.time_ns - start_ns)),
    ].filter(Boolean);
  }

  function draw() {
    const { steps, verdict, run } = page.view;
    const agents = [...new Set(steps.map((step) => step.agent))];
    const names = agents.length > MOST_LANES ? [...agents.slice(0, MOST_LANES - 1), "others"] : agents;
    const blamed = page.roles.get(verdict?.when)?.name === "guilty" && verdict.who;
    element.hidden = !steps.length;
    put(labels, names.map((name) => h("div", { class: classes({ line: true, guilty: name === blamed }), title: name }, name)));
    if (!scroller.clientWidth) return;
    laneOf = new Map(agents.map((agent, lane) => [agent, Math.min(lane, MOST_LANES - 1)]));
    height = TOP + names.length * LANE + AXIS;
    pitch = Math.max(NARROWEST, (scroller.clientWidth - 2 * MARGIN) / Math.max(1, steps.length - 1));
    const width = Math.floor(Math.max(scroller.clientWidth, 2 * MARGIN + pitch * (steps.length - 1)));
    const path = new Set(page.path.length > 1 ? page.path : []);
    const every = [1, 2, 5, 10, 20].find((number) => number * pitch >= 64);
    const pointed = [...page.roles.keys()].map(at).filter(Boolean);
    const scrolled = scroller.scrollLeft;
    cursor = svg("circle", { class: "cursor", r: 0 });
    put(
      scroller,
      svg(
        "svg",
        { width, height, role: "img", "aria-label": "Each agent's steps in time order" },
        names.map((_, lane) => svg("path", { class: "lane", d: `M0 ${TOP + (lane + 0.5) * LANE}H${width}` })),
        svg("path", { class: "order", d: curve(steps) }),
        svg("path", { class: "path", "stroke-width": Math.min(2.5, pitch / 6), d: curve(page.path.map(at).filter(Boolean)) }),
        steps.filter((_, position) => position % every === 0).map(tick),
        [...steps.filter((step) => !page.roles.get(step.index)), ...pointed].map((step) => node(step, path.has(step.index))),
        [...page.roles].map(([index, role]) => flag(at(index), role.flag ?? role.text, role.name)),
        !page.roles.get(run.symptom?.when) && flag(at(run.symptom?.when), "failure", "symptom"),
        cursor,
      ),
    );
    put(legend, Object.entries(LEGEND).map(([kind, text]) => scroller.querySelector(`.node.${kind}`) && h("span", { class: kind }, text)));
    scroller.scrollLeft = scrolled;
    select(selected);
  }

  function select(index) {
    selected = index;
    const step = at(index ?? page.view.verdict?.when);
    if (!step || !cursor) return;
    const ring = { cx: x(step), cy: y(step), r: index == null ? 0 : 11 };
    for (const [name, value] of Object.entries(ring)) cursor.setAttribute(name, value);
    const left = x(step) - scroller.scrollLeft;
    if (left < MARGIN || left > scroller.clientWidth - MARGIN) scroller.scrollLeft = x(step) - scroller.clientWidth / 2;
  }

  const element = h("section", { class: "card lanes" }, labels, scroller, legend);
  let drawnWidth;
  new ResizeObserver(() => scroller.clientWidth !== drawnWidth && ((drawnWidth = scroller.clientWidth), draw())).observe(scroller);
  return { element, select, draw };
}
