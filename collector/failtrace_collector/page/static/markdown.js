// Shows a step's Markdown. It only builds elements, makes no link and loads no image.
// Everything works on offsets into the source, so that quoted evidence can be marked across formatting.
import { h } from "./dom.js";

const LONGEST = 200_000;
const FENCE = /^\s*(```|~~~)/;
const HEADING = /^#{1,6} +/;
const ITEM = /^( *)([-*+]|\d{1,3}[.)]) +/;
const QUOTE = /^> ?/;
const RULE = /^(?:-{3,}|\*{3,}|_{3,})\s*$/;
const TABLE_RULE = /^\s*\|[\s:|-]*$/;
// Stars count only at the edges of words, so that 2*3*4 and 2**8 stay as they were written.
const INLINE = /(?<!`)`([^`\n]{1,500})`(?!`)|(?<![\w*])\*\*(?=\S)([^\n]{1,500}?)(?<=\S)\*\*(?![\w*])|(?<![\w*)])\*(?=\p{L})([^*\n]{1,200})(?<=\S)\*(?![\w*])/gu;

/** The ranges to mark: each quote where it first occurs, and each search word everywhere. */
export function occurrences(text, quotes, words) {
  const ranges = quotes.filter((quote) => quote && text.includes(quote)).map((quote) => {
    const start = text.indexOf(quote);
    return { start, end: start + quote.length };
  });
  for (const word of words) {
    const pattern = new RegExp(word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"), "gi");
    for (const match of [...text.matchAll(pattern)].slice(0, 500)) ranges.push({ start: match.index, end: match.index + match[0].length, tone: "found" });
  }
  return ranges.sort((one, other) => one.start - other.start);
}

/** Part of `text` as it is, with the ranges marked. */
export function marked(text, ranges, from = 0, to = text.length) {
  const nodes = [];
  for (const range of ranges) {
    const [start, end] = [Math.max(range.start, from), Math.min(range.end, to)];
    if (start >= end) continue;
    nodes.push(text.slice(from, start), h("mark", { class: range.tone }, text.slice(start, end)));
    from = end;
  }
  return [nodes, text.slice(from, to)];
}

/** Text for a single line, without the signs of emphasis, code and headings. */
export const unformatted = (line) => line.replace(INLINE, "$1$2$3").replace(/^#+ |(?<= )#{2,6} /g, "");

export function markdown(text, ranges) {
  if (text.length > LONGEST) return h("p", {}, marked(text, ranges));
  const plain = (from, to) => marked(text, ranges, from, to);

  function inline(from, to) {
    const nodes = [];
    const base = from;
    for (const match of text.slice(from, to).matchAll(INLINE)) {
      const [start, end] = [base + match.index, base + match.index + match[0].length];
      const element = match[1] ? h("code", {}, plain(start + 1, end - 1))
        : match[2] ? h("strong", {}, inline(start + 2, end - 2))
        : h("em", {}, plain(start + 1, end - 1));
      nodes.push(plain(from, start), element);
      from = end;
    }
    return [nodes, plain(from, to)];
  }

  function tableRow(line, tag) {
    const cells = [...line.text.trimEnd().matchAll(/(?<=\|)(?:\\\||[^|])+|(?<=\|)(?=\|)/g)];
    return h("tr", {}, cells.map((cell) => h(tag, {}, inline(line.start + cell.index, line.start + cell.index + cell[0].length))));
  }

  const lines = [...text.matchAll(/([^\r\n]*)(?:\r\n?|\n|$)/g)].map(({ 1: line, index }) => ({ text: line, start: index, end: index + line.length }));
  let next = 0;
  const takeWhile = (test) => {
    const first = next;
    while (next < lines.length && test(lines[next].text)) next++;
    return lines.slice(first, next);
  };
  const isProse = (line) => line.trim() && ![FENCE, HEADING, ITEM, QUOTE, RULE, /^\s*\|/].some((start) => start.test(line));

  function block(line) {
    let match;
    if ((match = FENCE.exec(line.text)) && !line.text.slice(match[0].length).includes(match[1])) {
      const code = takeWhile((other) => other.trim() !== match[1]);
      next++;
      return h("pre", {}, code.length > 0 && plain(code[0].start, code.at(-1).end));
    }
    if ((match = HEADING.exec(line.text))) return h("h4", {}, inline(line.start + match[0].length, line.end));
    if (RULE.test(line.text)) return h("hr");
    if ((match = QUOTE.exec(line.text))) return h("blockquote", {}, inline(line.start + match[0].length, line.end));
    if ((match = ITEM.exec(line.text))) {
      const bullet = "-*".includes(match[2]) ? "•" : match[2];
      const depth = Math.min(3, Math.ceil(match[1].length / 4));
      return h("div", { class: `item depth-${depth}` }, h("span", {}, bullet), h("span", {}, inline(line.start + match[0].length, line.end)));
    }
    if (/^\s*\|/.test(line.text) && TABLE_RULE.test(lines[next]?.text ?? "")) {
      next++;
      const rows = takeWhile((other) => /^\s*\|/.test(other));
      return h("div", { class: "wide" }, h("table", {}, tableRow(line, "th"), rows.map((row) => tableRow(row, "td"))));
    }
    return line.text.trim() !== "" && h("p", {}, inline(line.start, (takeWhile(isProse).at(-1) ?? line).end));
  }

  const blocks = [];
  while (next < lines.length) blocks.push(block(lines[next++]));
  return blocks;
}
