// Builds elements. A string only ever becomes a text node, so trace text cannot become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces an element's children. Lists are flattened, and false and null are left out. */
export function put(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child !== false && child != null) element.append(child);
  return element;
}

/** Gives an element new children, leaving those that stay untouched, and keeps the focus and the caret. */
export function update(element, build) {
  const active = element.contains(document.activeElement) ? document.activeElement : null;
  const children = [build()].flat(Infinity).filter(Boolean);
  const kept = new Set(children);
  for (const old of [...element.children]) if (!kept.has(old)) old.remove();
  children.forEach((child, position) => element.children[position] === child || element.insertBefore(child, element.children[position] ?? null));
  const successor = active?.id && active !== document.activeElement && document.getElementById(active.id);
  if (!successor) return;
  successor.focus({ preventScroll: true });
  if (active.selectionStart != null) successor.setSelectionRange(active.selectionStart, active.selectionEnd);
}

/** A failtrace command that works from wherever the page can be opened. */
export const command = (line) => h("code", { class: "shell" }, line.replace(/ -- |$/, (rest) => ` --db ${location.origin}${rest}`));

export const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export function select(label, options, chosen, onchange) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, onchange: (event) => onchange?.(event.target.value) }, items);
}

/** Calls `actions[key]` on a key press, unless the user is typing or holds a modifier. */
export function keys(hint, actions) {
  document.getElementById("keys").textContent = hint;
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") document.activeElement.blur();
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    if (event.target.closest("input, select, textarea")) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
