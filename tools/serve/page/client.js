// Requests to the server that the page came from, in OpenAI's protocol.
import { imageUrl } from "./images.js";

/** @import { Message, Settings } from "./storage.js" */

const SAMPLING = ["temperature", "top_k", "top_p", "min_p", "max_tokens", "seed"];

export class KeyError extends Error {}

/**
 * @param {string} path
 * @param {Settings} settings
 * @param {RequestInit} request
 * @returns {Promise<Response>}
 */
async function send(path, settings, request = {}) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (settings.key) headers.set("Authorization", `Bearer ${settings.key}`);
  const response = await fetch(path, { ...request, headers }).catch((error) => {
    throw error instanceof TypeError ? new Error("The server does not answer. Is it still running?") : error;
  });
  if (response.status === 401) throw new KeyError("The server asks for its API key. Enter it in the settings.");
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Error(`The server says: ${body?.error?.message ?? `status ${response.status}`}.`);
}

/**
 * @param {Settings} settings
 * @returns {Promise<string[]>}
 */
export async function modelNames(settings) {
  /** @type {{ data: { id: string, type?: string }[] }} */
  const list = await (await send("v1/models", settings)).json();
  return list.data.filter(({ type }) => type !== "embedding" && type !== "reranker").map((model) => model.id);
}

/** @type {(message: Message) => Promise<object>} */
async function turnOf({ role, content, thinking, images }) {
  if (!images?.length) return { role, content, reasoning_content: thinking };
  const parts = (await Promise.all(images.map(imageUrl))).map((url) => ({ type: "image_url", image_url: { url } }));
  return { role, content: [...parts, { type: "text", text: content }] };
}

/** @type {(history: Message[], model: string | undefined, settings: Settings) => Promise<object>} */
async function bodyFor(history, model, settings) {
  const system = settings.system?.trim() ? [{ role: "system", content: settings.system }] : [];
  const turns = await Promise.all(history.map(turnOf));
  return {
    model,
    messages: [...system, ...turns],
    stream: true,
    stream_options: { include_usage: true },
    ...Object.fromEntries(SAMPLING.filter((name) => settings[name]).map((name) => [name, Number(settings[name])])),
    ...(settings.thinking ? { chat_template_kwargs: { enable_thinking: settings.thinking === "on" } } : {}),
  };
}

/**
 * The data of each server-sent event, up to the last.
 * @param {Response} response
 * @returns {AsyncGenerator<string>}
 */
async function* eventsOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield line.slice("data: ".length);
    }
  }
  throw new Error("The connection ended before the answer did.");
}

/**
 * Fills `answer` as it comes, and calls `onChange` after each piece. Until the end, each piece counts as one token.
 * @param {Message[]} history
 * @param {Message} answer
 * @param {{ settings: Settings, signal: AbortSignal, onChange: () => void }} options
 * @returns {Promise<void>}
 */
export async function streamAnswer(history, answer, { settings, signal, onChange }) {
  const body = JSON.stringify(await bodyFor(history, answer.model, settings));
  let first = 0;
  for await (const data of eventsOf(await send("v1/chat/completions", settings, { method: "POST", body, signal }))) {
    const { choices, usage, error } = JSON.parse(data);
    if (error) throw new Error(`The server says: ${error.message}.`);
    const { delta, finish_reason: reason } = choices[0] ?? {};
    first ||= performance.now();
    answer.content += delta?.content ?? "";
    if (delta?.reasoning_content) answer.thinking = (answer.thinking ?? "") + delta.reasoning_content;
    if (reason === "length") answer.ending = "cut off at the limit";
    const tokens = usage?.completion_tokens ?? (answer.tokens ?? 0) + (reason ? 0 : 1);
    answer.tokens = tokens;
    if (tokens > 1) answer.rate = (1000 * (tokens - 1)) / Math.max(1, performance.now() - first);
    onChange();
  }
}
