import { attempt } from "./api.js";

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;
document.getElementById("theme").addEventListener("click", () => {
  const current = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = root.dataset.theme = current === "dark" ? "light" : "dark";
});

const [section, id] = location.pathname.split("/").slice(1);
const view = { runs: "run", review: "review", overview: "overview" }[section] ?? "list";
document.querySelector(`nav a[href="/${["list", "run"].includes(view) ? "" : view}"]`).ariaCurrent = "page";
attempt(async () => (await import(`./${view}.js`)).show(document.querySelector("main"), id));
