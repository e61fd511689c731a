// The run list. Its filters live in the address, so that a view can be shared.
import { attempt, get, newestOnly, poll } from "./api.js";
import { badge, h, keys, put, select } from "./dom.js";
import { filterChips, periodOptions } from "./filters.js";
import { clip, moment, percent, runLink, words } from "./format.js";
import { certaintyBadge, isLead } from "./verdict.js";

export async function show(main) {
  const choices = await get("/page/choices");
  const [filters, chips, results] = [h("div", { class: "filters" }), h("div", { class: "chips" }), h("div")];
  const getRuns = newestOnly();
  const links = () => [...results.querySelectorAll("tbody a")];
  const focus = (href) => links().find((link) => link.getAttribute("href") === href)?.focus({ preventScroll: true });
  let address, search, shown;

  async function refresh() {
    const asked = `${address}`;
    const found = await getRuns(`/page/runs?${asked}`);
    const state = JSON.stringify([asked, found]);
    if (!found || asked !== `${address}` || state === shown) return;
    shown = state;
    const focused = document.activeElement.getAttribute("href");
    put(chips, filterChips(address, (name, value) => (address.delete(name, value), change("page", ""))));
    if (found.runs.length) put(results, table(found.runs), pager(Number(address.get("page")), found, turnTo));
    else put(results, address.size ? h("p", { class: "empty" }, "No run matches. ", h("a", { href: "/" }, "Show all runs")) : firstSteps(choices));
    focus(focused);
  }

  function change(name, value) {
    for (const old of [name, "page", "newest"]) address.delete(old);
    if (value) address.set(name, value);
    history.replaceState(null, "", address.size ? `?${address}` : "/");
    attempt(refresh);
  }

  function turnTo(page, runs) {
    remember();
    // Later pages leave out the runs that arrive meanwhile, or they would keep shifting.
    if (!address.has("page") && !address.has("order") && runs[0].start_ns) address.set("newest", new Date(runs[0].start_ns / 1e6 + 2).toISOString());
    address.set("page", page);
    if (!page) for (const name of ["page", "newest"]) address.delete(name);
    history.pushState(null, "", address.size ? `?${address}` : "/");
    attempt(async () => (await refresh(), scrollTo(0, 0)));
  }

  const remember = () => history.replaceState({ top: scrollY, focused: document.activeElement.getAttribute("href") }, "");

  async function load() {
    address = new URLSearchParams(location.search);
    const choose = (name, options) => select(name, options, address.get(name), (value) => change(name, value));
    const filter = (name, any, values, text = String) =>
      choose(name, [["", any], ...[...new Set([...values, address.get(name)])].filter(Boolean).map((value) => [value, clip(text(value), 40)])]);
    search = h("input", {
      type: "search",
      "aria-label": "Search",
      placeholder: "Search tasks, agents, reasons, metadata and ids",
      value: address.get("text"),
      oninput: () => change("text", search.value.trim()),
      onkeydown: (event) => event.key === "Enter" && move(1),
    });
    const replays = h("input", { type: "checkbox", checked: address.has("replays"), onchange: () => change("replays", replays.checked && "1") });
    put(
      filters,
      search,
      filter("outcome", "Any outcome", ["failed", "passed", "unknown"]),
      filter("service", "Any service", choices.services),
      filter("category", "Any category", choices.categories, words),
      choose("since", periodOptions(address.get("since"))),
      choose("order", [["", "Newest first"], ["risk", "Most at risk first"]]),
      h("label", {}, replays, " Replays"),
    );
    await refresh();
    scrollTo(0, history.state?.top ?? 0);
    focus(history.state?.focused);
  }

  const move = (by) => links()[Math.max(0, links().indexOf(document.activeElement) + by)]?.focus();
  document.title = "Runs · failtrace";
  history.scrollRestoration = "manual"; // The browser would restore it before the rows are there.
  results.addEventListener("click", (event) => event.target.closest("a") && remember());
  addEventListener("popstate", () => attempt(load));
  put(main, filters, chips, results);
  keys("/ search · j k move · Enter open", { "/": () => search.focus(), j: () => move(1), k: () => move(-1) });
  poll(refresh);
  await load();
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
  const origin = [run.service, run.version, run.name, run.conversation && `conversation ${run.conversation}`, run.trace_id.slice(0, 12)].filter(Boolean);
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
  if (run.who == null) {
    const risk = run.outcome === "unknown" && run.risk != null && badge(`risk ${percent(run.risk)}`, run.risk >= 0.5 ? "warning" : "");
    return risk || h("span", { class: "muted" }, run.status === "error" ? "no verdict" : run.status);
  }
  const { who, when } = run.origin ?? run;
  const category = !isLead(run) && run.category && run.category !== "other" && badge(words(run.category));
  return [
    h("div", { class: "line" }, h("strong", {}, clip(who, 40)), `, step ${when} `, run.origin && "of an earlier turn ", certaintyBadge(run), category),
    h("div", { class: "line muted" }, clip(run.why ?? "", 300)),
  ];
}

function pager(page, { runs, more }, turnTo) {
  const button = (text, to, enabled) => h("button", { disabled: !enabled, onclick: () => turnTo(to, runs) }, text);
  return (page > 0 || more) && h("div", { class: "pager" }, button("Newer", page - 1, page > 0), `Page ${page + 1}`, button("Older", page + 1, more));
}

function firstSteps({ token }) {
  const way = (text, ...lines) => [h("p", {}, text), h("pre", {}, lines.filter(Boolean).join("\n"))];
  return h(
    "section",
    { class: "card welcome" },
    h("h1", {}, "No runs yet"),
    h("p", { class: "muted" }, "Send the first trace, and it will appear here."),
    token && way("This collector needs its token. Set it first:", "export FAILTRACE_TOKEN=your-token"),
    way("Trace a Python program, unchanged:", `failtrace run --db ${location.origin} -- python app.py`),
    way(
      "Or point any OpenTelemetry exporter here:",
      `export OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`,
      token && 'export OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20$FAILTRACE_TOKEN"',
    ),
    way("Or watch a small team fail:", `failtrace demo --db ${location.origin}`),
  );
}
