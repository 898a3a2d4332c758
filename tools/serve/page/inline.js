// The Markdown within a paragraph. A link or an image is shown as its label and its address, and leads nowhere.
import { make } from "./dom.js";

/** @typedef {{ mark: string, count: number, place: number }} Opener Its marks stand in the nodes at `place`. */

// Each repetition is bounded, so that no text can make the search slow.
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[\\`*_~[\]|#<>!-])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{1,2000}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<address>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /\*+|_+|~~+/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gs",
);
const MOST_OPEN = 16;

/**
 * @param {Record<string, string | undefined>} groups
 * @returns {Node | string | undefined} Nothing for marks of emphasis.
 */
function spanOf({ escaped, code, label = "", address }) {
  if (code) return make("code", {}, [code]);
  if (!address || label === address) return escaped ?? address;
  return make("span", {}, [...inlineNodes(label), make("span", { className: "address" }, [` (${address})`])]);
}

/**
 * What a run of marks may do, by the characters around it. Those in snake_case, 2*3*4 and f(*args) close nothing.
 * @param {string} run
 * @param {string} before
 * @param {string} after
 * @returns {{ opens: boolean, closes: boolean }}
 */
function rolesOf(run, before, after) {
  const isInWord = (run === "*" || run[0] === "_") && /^[\p{L}\p{N}]{2}$/u.test(before + after);
  return { opens: !isInWord && /\S/.test(after), closes: !isInWord && /[^\s([{]/.test(before) };
}

/**
 * Wraps the nodes since each opener that the run closes.
 * @param {string} run
 * @param {(Node | string)[]} nodes
 * @param {Opener[]} openers
 * @returns {string} What is left of the run.
 */
function closeWith(run, nodes, openers) {
  const at = openers.findLastIndex(({ mark }) => mark === run[0]);
  if (at < 0) return run;
  const opener = openers[at];
  const used = Math.min(2, opener.count, run.length);
  const tag = run[0] === "~" ? "del" : used === 2 ? "strong" : "em";
  nodes.push(make(tag, {}, nodes.splice(opener.place + 1)));
  opener.count -= used;
  nodes[opener.place] = opener.mark.repeat(opener.count);
  openers.length = opener.count > 0 ? at + 1 : at;
  return closeWith(run.slice(used), nodes, openers);
}

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function inlineNodes(text) {
  /** @type {(Node | string)[]} */
  const nodes = [];
  /** @type {Opener[]} */
  const openers = [];
  let done = 0;
  for (const { 0: run, index, groups } of text.matchAll(TOKEN)) {
    nodes.push(text.slice(done, index));
    done = index + run.length;
    const span = spanOf(groups ?? {});
    if (span || run.length > 3) {
      nodes.push(span ?? run);
      continue;
    }
    const { opens, closes } = rolesOf(run, text[index - 1] ?? "", text[done] ?? "");
    const rest = closes ? closeWith(run, nodes, openers) : run;
    if (opens && rest && openers.length < MOST_OPEN)
      openers.push({ mark: rest[0], count: rest.length, place: nodes.length });
    nodes.push(rest);
  }
  return [...nodes, text.slice(done)];
}
