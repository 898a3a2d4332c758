// The Markdown within a paragraph. A link or an image is shown as its label and its address, and leads nowhere.
import { make } from "./dom.js";

// Each repetition is bounded, so that no text can make the search slow.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[\\`*_~[\]|#<>!-])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{1,2000}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<address>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /(?<stars>\*{1,3})(?![\s*])(?<starred>.{1,2000}?)(?<![\s\\])\k<stars>(?!\*)/,
    /(?<![\p{L}\p{N}_])(?<bars>_{1,3})(?![\s_])(?<barred>.{1,2000}?)(?<!\s)\k<bars>(?![\p{L}\p{N}_])/u,
    /~~(?<struck>.{1,2000}?)~~/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gsu",
);
const DEEPEST = 4;

/**
 * @param {Record<string, string | undefined>} groups
 * @param {number} depth
 * @returns {Node | string}
 */
function spanOf({ escaped, code, label, address, stars, starred, bars, barred, struck }, depth) {
  const inner = inlineNodes(label ?? starred ?? barred ?? struck ?? "", depth + 1);
  if (escaped) return escaped;
  if (code) return make("code", {}, [code]);
  if (address) {
    const shown = make("span", { className: "address" }, [` (${address})`]);
    return make("span", {}, label === address ? [address] : [...inner, shown]);
  }
  if (struck) return make("del", {}, inner);
  const marks = (stars ?? bars ?? "").length;
  return make(marks === 1 ? "em" : "strong", {}, marks === 3 ? [make("em", {}, inner)] : inner);
}

/**
 * @param {string} text
 * @param {number} depth
 * @returns {(Node | string)[]}
 */
export function inlineNodes(text, depth = 0) {
  /** @type {(Node | string)[]} */
  const nodes = [];
  let done = 0;
  for (const match of depth < DEEPEST ? text.matchAll(SPAN) : []) {
    const end = match.index + match[0].length;
    // As in 2*3*4.
    if (match.groups?.stars === "*" && /\w/.test(text[match.index - 1] ?? "") && /\w/.test(text[end] ?? "")) continue;
    nodes.push(text.slice(done, match.index), spanOf(match.groups ?? {}, depth));
    done = end;
  }
  return [...nodes, text.slice(done)];
}
