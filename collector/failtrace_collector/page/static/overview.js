// What keeps failing. The collector words and plots the report; the choices live in the address.
import { attempt, get, newestOnly, poll } from "./api.js";
import { badge, command, h, put, select } from "./dom.js";
import { filterChips, periodOptions } from "./filters.js";
import { clip, listLink, runLink } from "./format.js";

export async function show(main) {
  const address = new URLSearchParams(location.search);
  const { services } = await get("/page/choices");
  const comparing = h("span", { class: "comparing" });
  const results = h("div", { class: "report" });
  let shown = "";
  let offered = "";
  const getReport = newestOnly();
  const chips = h("span", { class: "chips" });

  async function refresh() {
    const found = await getReport(`/page/overview?${address}`);
    if (!found) return;
    const { report, versions } = found;
    const state = JSON.stringify([report, `${address}`]);
    put(chips, filterChips(address, (name) => change(name, ""), ["until"]));
    offer(versions);
    ranking.hidden = address.has("before") && address.has("after");
    if (state === shown) return;
    shown = state;
    put(results, sections(report, address));
  }

  function offer(versions) {
    if (JSON.stringify(versions) === offered) return;
    offered = JSON.stringify(versions);
    const side = (name, any) => filter(name, named(any, [...versions, address.get(name)]));
    put(comparing, (versions.length > 1 || address.has("before")) && [side("before", "Compare a version"), side("after", "with another")]);
  }

  function change(name, value) {
    if (value) address.set(name, value);
    else address.delete(name);
    history.replaceState(null, "", address.size ? `?${address}` : location.pathname);
    attempt(refresh);
  }

  const filter = (name, options) => select(name, options, address.get(name), (value) => change(name, value));
  const named = (any, values) => [["", any], ...[...new Set(values)].filter(Boolean).map((value) => [value, clip(value, 40)])];
  const ranking = filter("sort", [["", "Most runs first"], ["tokens", "Most tokens first"]]);

  document.title = "Overview · failtrace";
  put(main, h("div", { class: "filters" }, filter("service", named("Any service", [...services, address.get("service")])), filter("since", periodOptions(address.get("since"))), ranking, chips, comparing), results);
  poll(refresh, 10_000);
  await refresh();
}

const text = (phrase) => phrase.map((part) => (part.traced ? h("bdi", {}, part.text) : part.text));

// As an image, a plot can run no script, and no string has to become markup.
const plot = (svg, alt) => svg && h("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt });

function sections(report, address) {
  const figure = ({ value, label }) => h("div", { class: "card" }, h("b", {}, value), h("span", { class: "muted" }, text(label)));
  const rows = report.entries.map((entry, index) => pattern(entry, index + 1, address));
  return [
    h(
      "section",
      { class: "heading" },
      h("h1", {}, text(report.title), report.badge && badge(report.badge.text, report.badge.tone)),
      h("p", { class: "muted" }, text(report.summary)),
    ),
    h("section", { class: "figures" }, report.figures.map(figure)),
    report.warnings.map((warning) => h("p", { class: "notice" }, text(warning))),
    h("section", { class: "panels" }, report.plots.map((svg) => h("div", { class: "card plot" }, plot(svg, "A plot of the figures below")))),
    rows.length > 0 && h("section", { class: "card flush" }, h("h2", {}, report.entries_title), h("table", { class: "patterns" }, h("tbody", {}, rows))),
    h("section", { class: "panels" }, report.tables.map(counts)),
    h("p", { class: "muted footnote" }, report.footnote),
  ];
}

function pattern(entry, rank, address) {
  const runs = listLink({ pattern: entry.id, ...Object.fromEntries(["service", "since", "until"].map((name) => [name, address.get(name)])) });
  const example = (id) => h("a", { href: runLink(id) }, h("code", {}, id.slice(0, 12)));
  return h(
    "tr",
    {},
    h("td", { class: "rank muted" }, rank),
    h(
      "td",
      {},
      h("h3", {}, text(entry.title)),
      h("p", { class: "why" }, text(entry.why)),
      h("p", { class: "suggestion" }, text(entry.suggestion)),
      h("p", { class: "examples muted" }, "Examples", entry.examples.map(example), h("a", { href: runs }, "All its runs")),
      entry.commands.map(({ purpose, line }) => h("p", { class: "command" }, h("span", { class: "muted" }, purpose), command(line))),
    ),
    h("td", { class: "trend" }, badge(entry.badge.text, entry.badge.tone), plot(entry.plot, "Its rate over time")),
    h("td", { class: "amount number" }, h("b", {}, entry.amount), entry.facts.map((fact) => h("p", { class: "muted" }, text(fact)))),
  );
}

function counts({ title, columns, rows }) {
  const head = h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name))));
  const body = h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, text(cell))))));
  return h("div", { class: "card flush" }, h("h2", {}, title), h("table", { class: "counts" }, head, body));
}
