// The queue of runs whose outcome is unknown, those most at risk first, to be marked from the keyboard.
import { attempt, call, get, poll } from "./api.js";
import { mark } from "./actions.js";
import { h, keys, put } from "./dom.js";
import { openRun, stepKeys } from "./run.js";

export async function show(main) {
  const choices = await get("/page/choices");
  const filters = new URLSearchParams(location.search);
  const [status, stage] = [h("span", { role: "status" }), h("div", { class: "stage" })];
  const skipped = new Set();
  const marked = [];
  let page, busy;

  async function waiting(number = 0) {
    const { runs, more } = await get(`/page/runs?${filters}&outcome=unknown&order=risk&page=${number}`);
    const left = runs.filter((run) => !skipped.has(run.trace_id));
    return left.length || !more ? { left, more } : waiting(number + 1);
  }

  async function advance(chosen) {
    const { left, more } = await waiting();
    const id = chosen ?? left[0]?.trace_id;
    page = id ? await openRun(stage, id, choices) : null;
    if (page) page.mark = (outcome) => decide(outcome);
    else put(stage, h("p", { class: "empty" }, skipped.size ? "Only skipped runs are left. Reload to see them again." : "No run is waiting for an outcome."));
    const order = left[0]?.risk == null ? "Newest first; failtrace train can rank them by risk." : "Most at risk first.";
    put(status, h("strong", {}, `${left.length}${more ? "+" : ""} to review`), marked.length > 0 && ` · ${marked.length} marked`, left.length > 0 && h("span", { class: "muted" }, ` ${order}`));
    scrollTo(0, 0);
  }

  async function decide(outcome) {
    const decided = page;
    await mark(decided, outcome);
    await decided.reload();
    marked.push({ trace_id: decided.view.run.trace_id, created_at: decided.view.undoable });
    await advance();
  }

  async function undo() {
    const last = marked.pop();
    if (!last) return;
    await call("undo", last);
    await advance(last.trace_id);
  }

  // A key that is pressed before the next run is in view must not mark that run unseen.
  const once = (action) => async () => {
    if (busy) return;
    busy = true;
    await attempt(action);
    busy = false;
  };
  const commands = {
    f: ["Failed", once(() => page && decide("failed"))],
    p: ["Passed", once(() => page && decide("passed"))],
    s: ["Skip", once(() => page && (skipped.add(page.view.run.trace_id), advance()))],
    u: ["Undo", once(undo)],
  };
  const buttons = Object.entries(commands).map(([key, [text, onclick]]) => h("button", { onclick }, text, h("kbd", {}, key)));
  document.title = "Review · failtrace";
  put(main, h("div", { class: "card queue" }, status, h("div", {}, buttons)), stage);
  const shortcuts = Object.entries(commands).map(([key, [, action]]) => [key, (event) => event.repeat || action()]);
  keys("/ search · j k step · o open", { ...stepKeys(() => page), ...Object.fromEntries(shortcuts) });
  await advance();
  poll(() => busy || (page ? page.reload() : advance()));
}
