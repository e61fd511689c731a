// The run list. Its filters live in the address, so that a view can be shared.
import { attempt, call, get, poll } from "./api.js";
import { badge, h, keys, put, select } from "./dom.js";
import { clip, moment, runLink, words } from "./format.js";

const PAGE = 50;
const FILTERS = ["text", "outcome", "service", "category", "who", "version", "pattern"];

export async function show(main) {
  const address = new URLSearchParams(location.search);
  const choices = await get("/page/choices");
  const results = h("div");
  let shown = "";
  let asked = 0;

  async function refresh() {
    const page = Math.max(0, Math.trunc(Number(address.get("page"))) || 0);
    const query = { limit: PAGE + 1, offset: page * PAGE, replays: address.has("replays") };
    for (const name of FILTERS) if (address.get(name)) query[name] = address.get(name);
    const turn = ++asked;
    const runs = await call("summaries", { query });
    const state = JSON.stringify([query, runs]);
    if (turn !== asked || state === shown) return;
    shown = state;
    const focused = results.contains(document.activeElement) && document.activeElement.getAttribute("href");
    if (runs.length) put(results, table(runs.slice(0, PAGE)), pager(page, runs.length > PAGE, change));
    else put(results, address.size ? h("p", { class: "empty" }, "No run matches. ", h("a", { href: "/" }, "Show all runs")) : firstSteps());
    links().find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }

  function change(name, value) {
    address.delete("page");
    if (value) address.set(name, value);
    else address.delete(name);
    history.replaceState(null, "", address.size ? `?${address}` : "/");
    attempt(refresh);
  }

  const links = () => [...results.querySelectorAll("tbody a")];
  const move = (by) => links()[Math.max(0, links().indexOf(document.activeElement) + by)]?.focus();
  const filter = (name, any, values) =>
    select(name, [["", any], ...values.map((value) => [value, clip(words(value), 40)])], address.get(name), (value) => change(name, value));
  const search = h("input", {
    type: "search",
    "aria-label": "Search",
    placeholder: "Search tasks, agents, reasons and ids",
    value: address.get("text"),
    oninput: () => change("text", search.value.trim()),
    onkeydown: (event) => event.key === "Enter" && move(1),
  });
  const replays = h("input", { type: "checkbox", checked: address.has("replays"), onchange: () => change("replays", replays.checked && "1") });

  document.title = "Runs · failtrace";
  put(
    main,
    h(
      "div",
      { class: "filters" },
      search,
      filter("outcome", "Any outcome", ["failed", "passed", "unknown"]),
      filter("service", "Any service", choices.services.filter(Boolean)),
      filter("category", "Any category", choices.categories),
      h("label", {}, replays, " Replays"),
      address.has("pattern") && h("a", { class: "badge", href: "/", title: "Show all runs" }, "One pattern ×"),
    ),
    results,
  );
  keys("/ search · j k move · Enter open", { "/": () => search.focus(), j: () => move(1), k: () => move(-1) });
  poll(() => attempt(refresh));
  await refresh();
}

function table(runs) {
  const headings = ["Outcome", "Task", "Blame", "Steps", "Started"];
  return h(
    "table",
    { class: "runs card" },
    h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, runs.map(row)),
  );
}

function row(run) {
  const origin = [run.service, run.version, run.name, run.trace_id.slice(0, 12)].filter(Boolean);
  return h(
    "tr",
    {},
    h("td", {}, badge(run.outcome, run.outcome)),
    h(
      "td",
      {},
      h("a", { class: "line", href: runLink(run.trace_id) }, clip(run.task || run.name || run.trace_id, 300)),
      h("div", { class: "line muted" }, origin.map((part) => clip(part, 40)).join(" · ")),
    ),
    h("td", {}, blame(run)),
    h("td", { class: "number" }, run.steps),
    h("td", { class: "muted" }, moment(run.start_ns)),
  );
}

function blame(run) {
  if (run.who == null) return h("span", { class: "muted" }, run.status === "error" ? "no verdict" : run.status);
  return [
    h(
      "div",
      { class: "line" },
      h("strong", {}, clip(run.who, 40)),
      `, step ${run.when} `,
      badge(words(run.category)),
      run.verified && badge("verified", "passed"),
      run.labelled && badge("labelled"),
    ),
    h("div", { class: "line muted" }, clip(run.why ?? "", 300)),
  ];
}

function pager(page, more, change) {
  const turn = (text, to, enabled) => h("button", { disabled: !enabled, onclick: () => change("page", to) }, text);
  return (
    (page > 0 || more) &&
    h("div", { class: "pager" }, turn("Newer", page - 1, page > 0), `Page ${page + 1}`, turn("Older", page + 1, more))
  );
}

function firstSteps() {
  const way = (text, command) => [h("p", {}, text), h("pre", {}, command)];
  return h(
    "section",
    { class: "card welcome" },
    h("h1", {}, "No runs yet"),
    h("p", { class: "muted" }, "Send the first trace, and it will appear here."),
    way("Trace a Python program, unchanged:", `failtrace run --db ${location.origin} -- python app.py`),
    way("Or point any OpenTelemetry exporter here:", `export OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`),
    way("Or watch a small team fail:", `failtrace demo --db ${location.origin}`),
  );
}
