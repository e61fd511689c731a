// What a person can say about a run: its outcome, its true cause, and which method to ask again.
import { attempt, call } from "./api.js";
import { h, select } from "./dom.js";

function form({ reload }, send, ...fields) {
  const onsubmit = async (event) => {
    event.preventDefault();
    const button = event.submitter;
    button.disabled = true;
    await attempt(async () => {
      await send(button.value);
      await reload();
    });
    button.disabled = false;
  };
  return h("form", { onsubmit }, fields);
}

const input = (label, value) => h("input", { "aria-label": label, placeholder: label, value });

const saveLabel = ({ run }, causes) => call("save_label", { trace_id: run.trace_id, label: { causes } });

export function actions(page) {
  return h("section", { class: "card actions" }, confirmation(page), marking(page), again(page));
}

function confirmation(page) {
  const { verdict, label } = page.view;
  const [cause] = label?.causes ?? [];
  const confirm = () => {
    const { who, when, why, span_id, category } = verdict;
    return saveLabel(page.view, [{ who, when, why: why ?? "", span_id, category }]);
  };
  return [
    h("h2", {}, "Is this right?"),
    cause && h("p", { class: "label" }, "Labelled: ", h("strong", {}, cause.who), `, step ${cause.when}`),
    verdict?.status === "blamed" && cause?.when !== verdict.when && form(page, confirm, h("button", { class: "primary" }, "Confirm the blame")),
    h("p", { class: "muted" }, "To correct it, open the right step's details. ", h("code", {}, "failtrace train"), " learns from your labels."),
  ];
}

export function labelForm(page, step) {
  const why = input("Why is this step the cause?");
  const send = () => saveLabel(page.view, [{ who: step.agent, when: step.index, why: why.value, span_id: step.span_id }]);
  return form(page, send, why, h("button", {}, "Blame this step"));
}

function marking(page) {
  const { run } = page.view;
  const expected = input("Expected answer (optional)", run.expected);
  const send = (outcome) => call("mark", { trace_id: run.trace_id, mark: { outcome, expected: expected.value || null } });
  const button = (outcome) => h("button", { value: outcome }, `Mark ${outcome}`);
  return [h("h2", {}, "Outcome"), form(page, send, expected, button("failed"), button("passed"))];
}

function again(page) {
  const method = select("Method", page.choices.methods.map((name) => [name, name]));
  async function send() {
    const verdict = await call("attribute", { trace_id: page.view.run.trace_id, method: method.value });
    if (verdict.error) throw new Error(verdict.error);
  }
  return [h("h2", {}, "Second opinion"), form(page, send, method, h("button", {}, "Attribute again"))];
}
