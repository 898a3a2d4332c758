// What the browser keeps. Each chat has a key of its own, so that tabs with different chats leave each other's alone.

/**
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string[]} [images] Their ids in images.js.
 * @property {string} [thinking]
 * @property {string} [model]
 * @property {number} [tokens]
 * @property {number} [rate] In tokens a second.
 * @property {string} [ending] Why it is not whole, in words.
 */
/** @typedef {{ id: string, changed: number, messages: Message[] }} Chat */
/** @typedef {Record<string, string>} Settings By the names of the form's fields, and `model`. */

const CHAT = "infer.chat.";
const SETTINGS = "infer.settings";

/** @returns {Chat} */
export function newChat() {
  return { id: crypto.getRandomValues(new Uint32Array(2)).join("-"), changed: Date.now(), messages: [] };
}

/** @returns {Chat[]} The latest first. */
export function storedChats() {
  /** @type {Chat[]} */
  const chats = Object.keys(localStorage)
    .filter((key) => key.startsWith(CHAT))
    .map((key) => JSON.parse(localStorage[key]));
  return chats.sort((a, b) => b.changed - a.changed);
}

/**
 * If another tab has changed it meanwhile, both are kept, and this one gets a new id. Throws if the browser has no room.
 * @param {Chat} chat
 * @returns {void}
 */
export function storeChat(chat) {
  const stored = localStorage.getItem(CHAT + chat.id);
  if (stored && JSON.parse(stored).changed !== chat.changed) chat.id = newChat().id;
  const changed = Date.now();
  if (chat.messages.length === 0) removeChat(chat);
  else localStorage.setItem(CHAT + chat.id, JSON.stringify({ ...chat, changed }));
  chat.changed = changed;
}

/** @type {(chat: Chat) => void} */
export function removeChat(chat) {
  localStorage.removeItem(CHAT + chat.id);
}

/** @returns {Settings} */
export function storedSettings() {
  return JSON.parse(localStorage.getItem(SETTINGS) ?? "{}");
}

/** @type {(changes: Settings) => void} */
export function storeSettings(changes) {
  localStorage.setItem(SETTINGS, JSON.stringify({ ...storedSettings(), ...changes }));
}
