// Filters that the list and the overview share. Every filter in the address is shown, so that none acts unseen.
import { h } from "./dom.js";
import { clip } from "./format.js";

const PERIODS = [["", "All time"], ["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"]];
const CHIPS = ["who", "name", "version", "pattern", "conversation", "where", "until"];

export const periodOptions = (chosen) =>
  !chosen || PERIODS.some(([value]) => value === chosen) ? PERIODS : [...PERIODS, [chosen, /^[\d.]+[smhdw]$/.test(chosen) ? `Last ${chosen}` : `Since ${clip(chosen, 30)}`]];

/** A chip for each filter that has no control of its own. */
export const filterChips = (address, remove, names = CHIPS) =>
  [...address].filter(([name]) => names.includes(name)).map(([name, value]) =>
    h("button", { class: "badge", title: "Remove this filter", onclick: () => remove(name, value) }, clip(name === "where" ? value : `${name}: ${value}`, 60), " ×"));
