// The bisect curve: how often the run passes when it is kept up to a step, and runs live from there.
import { h, put, svg } from "./dom.js";
import { count, percent, runLink } from "./format.js";

const [LEFT, RIGHT, TOP, BOTTOM, HEIGHT] = [52, 44, 22, 112, 152];

export function curve(page) {
  const { curve: points, steps, verdict } = page.view;
  if (!points.length) return null;
  const origin = verdict?.origin; // With one, the curve counts the steps of that earlier turn.
  const decisive = verdict?.verification?.verified ? verdict.verification.when : undefined;
  const first = origin ? points[0].when : Math.min(points[0].when, steps[0].index);
  const last = Math.max(points.at(-1).when, origin ? 0 : steps.at(-1).index, first + 1);
  const go = (when) => (origin ? location.assign(runLink(origin.trace_id, when)) : page.choose(when, { open: true }));
  const frame = h("div");

  function draw() {
    const width = frame.clientWidth;
    const x = (when) => LEFT + ((when - first) / (last - first)) * (width - LEFT - RIGHT);
    const y = (rate) => BOTTOM - rate * (BOTTOM - TOP);
    const rate = (point) => point.passed / point.trials;
    const dot = (point) =>
      svg(
        "g",
        { class: "point", onclick: () => go(point.when) },
        svg("title", {}, `Live from step ${point.when}: passed ${point.passed} of ${count(point.trials, "replay")}`),
        svg("path", { d: `M${x(point.when)} ${y(point.interval[0])}V${y(point.interval[1])}` }),
        svg("circle", { cx: x(point.when), cy: y(rate(point)), r: Math.min(7, 2.5 + Math.sqrt(point.trials)) }),
      );
    let labelled = -Infinity;
    function tick({ when, passed, trials }) {
      if (x(when) - labelled < 48) return null;
      labelled = x(when);
      return [svg("text", { class: "tick", x: x(when), y: HEIGHT - 20 }, `step ${when}`), svg("text", { class: "tick faint", x: x(when), y: HEIGHT - 6 }, `${passed} of ${trials}`)];
    }
    const after = points.find((point) => point.when > decisive);
    const fall = after && [
      svg("rect", { class: "fall", x: x(decisive), y: TOP, width: x(after.when) - x(decisive), height: BOTTOM - TOP }),
      svg("text", { class: "flag guilty", x: (x(decisive) + x(after.when)) / 2, y: TOP - 10 }, `lost at step ${decisive}`),
    ];
    const grid = (level) => [
      svg("path", { class: "grid", d: `M${LEFT - 8} ${y(level)}H${width}` }),
      svg("text", { class: "tick", x: 20, y: y(level) + 4 }, percent(level)),
    ];
    const line = svg("path", { class: "rate", d: `M${points.map((point) => `${x(point.when)} ${y(rate(point))}`).join("L")}` });
    put(frame, svg("svg", { width, height: HEIGHT, role: "img", "aria-label": "Chance of success by step" }, [0, 0.5, 1].map(grid), fall, line, points.map(dot), points.map(tick)));
  }

  new ResizeObserver(draw).observe(frame);
  const replays = points.reduce((sum, point) => sum + point.trials, 0);
  return [h("h2", {}, "Chance of success ", h("span", { class: "muted" }, `when the run goes live from each step${origin ? " of the earlier turn" : ""} · ${count(replays, "replay")} · 95% intervals`)), frame];
}
