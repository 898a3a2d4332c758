// From Markdown to elements. It takes any start of a text, so that an answer can be shown as it grows. HTML stays text.
import { copyButton, make } from "./dom.js";
import { inlineNodes } from "./inline.js";

/** @typedef {{ element: HTMLElement, end: number }} Block `end` is the first line after it. */
/** @typedef {(lines: string[], start: number, depth: number) => Block | null} BlockReader */

const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const DEEPEST = 8;

/** @type {(line: string) => number} */
const indentOf = (line) => line.search(/[^ ]|$/);

/** @type {(line: string, most: number) => string} */
const unindented = (line, most) => line.slice(Math.min(most, indentOf(line)));

/** @type {(lines: string[], start: number, holds: (line: string, index: number) => boolean) => number} */
function endOfRun(lines, start, holds) {
  let end = start;
  while (end < lines.length && holds(lines[end], end)) end += 1;
  return end;
}

/** @type {(code: string, language: string) => HTMLElement} */
function codeBlock(code, language) {
  const head = make("div", { className: "code-head" }, [make("span", {}, [language]), copyButton(() => code)]);
  return make("div", { className: "code" }, [head, make("pre", {}, [make("code", {}, [code])])]);
}

/** @type {BlockReader} */
function readCode(lines, start) {
  const [, indent, fence, language] = FENCE.exec(lines[start]) ?? [];
  if (!fence) return null;
  const closing = new RegExp(`^ *${fence}+\\s*$`);
  const end = endOfRun(lines, start + 1, (line) => !closing.test(line));
  const code = lines
    .slice(start + 1, end)
    .map((line) => unindented(line, indent.length))
    .join("\n");
  return { element: codeBlock(code, language), end: end + 1 };
}

/** @type {BlockReader} */
function readIndentedCode(lines, start, depth) {
  if (depth > 0 || indentOf(lines[start]) < 4 || ITEM.test(lines[start])) return null;
  const end = endOfRun(lines, start, (line) => !line.trim() || indentOf(line) >= 4);
  const code = lines.slice(start, end).map((line) => unindented(line, 4));
  return { element: codeBlock(code.join("\n").trimEnd(), ""), end };
}

/** @type {BlockReader} */
function readHeadingOrRule(lines, start) {
  if (RULE.test(lines[start])) return { element: make("hr"), end: start + 1 };
  const [, marks, text] = HEADING.exec(lines[start]) ?? [];
  if (!marks) return null;
  const tags = /** @type {const} */ (["h2", "h3", "h4", "h5", "h6", "h6"]);
  return { element: make(tags[marks.length - 1], {}, inlineNodes(text)), end: start + 1 };
}

/** @type {BlockReader} */
function readQuote(lines, start, depth) {
  const end = endOfRun(lines, start, (line) => QUOTE.test(line));
  if (end === start) return null;
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return { element: make("blockquote", {}, blocksOf(inner, depth + 1)), end };
}

/** @type {BlockReader} */
function readList(lines, start, depth) {
  const first = ITEM.exec(lines[start]);
  if (!first) return null;
  const element = first[2] ? make("ol", { start: Number(first[2]) }) : make("ul");
  let end = start;
  for (
    let item = /** @type {RegExpExecArray | null} */ (first);
    item && !item[2] === !first[2];
    item = ITEM.exec(lines[end] ?? "")
  ) {
    const [marker, indent] = item;
    const next = endOfRun(lines, end + 1, (line) => !line.trim() || indentOf(line) > indent.length + 1);
    const rest = lines.slice(end + 1, next).map((line) => unindented(line, marker.length));
    element.append(make("li", {}, blocksOf([lines[end].slice(marker.length), ...rest], depth + 1)));
    end = next;
  }
  return { element, end };
}

/** @type {(line: string) => string[]} */
const cellsOf = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim());

/** @type {(lines: string[], start: number) => boolean} */
function startsTable(lines, start) {
  const rule = lines[start + 1] ?? "";
  return lines[start].includes("|") && rule.includes("|") && cellsOf(rule).every((cell) => /^:?-+:?$/.test(cell));
}

/** @type {BlockReader} */
function readTable(lines, start) {
  if (!startsTable(lines, start)) return null;
  const end = endOfRun(lines, start + 2, (line) => line.includes("|"));
  /** @type {(line: string, tag: "th" | "td") => HTMLElement} */
  const row = (line, tag) =>
    make(
      "tr",
      {},
      cellsOf(line).map((cell) => make(tag, {}, inlineNodes(cell))),
    );
  const rows = [row(lines[start], "th"), ...lines.slice(start + 2, end).map((line) => row(line, "td"))];
  return { element: make("div", { className: "table" }, [make("table", {}, rows)]), end };
}

/** @type {(lines: string[], start: number) => Block} */
function readParagraph(lines, start) {
  /** @type {(line: string, index: number) => boolean} */
  const goesOn = (line, index) =>
    line.trim() !== "" &&
    ![FENCE, HEADING, RULE, QUOTE, ITEM].some((each) => each.test(line)) &&
    !startsTable(lines, index);
  const end = endOfRun(lines, start + 1, goesOn);
  return { element: make("p", { dir: "auto" }, inlineNodes(lines.slice(start, end).join("\n"))), end };
}

/** @type {(lines: string[], depth: number) => HTMLElement[]} */
function blocksOf(lines, depth) {
  const readers =
    depth < DEEPEST ? [readCode, readIndentedCode, readHeadingOrRule, readQuote, readList, readTable] : [];
  const elements = [];
  for (let at = 0; at < lines.length; ) {
    if (!lines[at].trim()) {
      at += 1;
      continue;
    }
    let block = null;
    for (const read of readers) block ??= read(lines, at, depth);
    block ??= readParagraph(lines, at);
    elements.push(block.element);
    at = block.end;
  }
  return elements;
}

/**
 * @param {string} text
 * @returns {HTMLElement[]}
 */
export function markdownElements(text) {
  return blocksOf(text.split(/\r?\n/), 0);
}
