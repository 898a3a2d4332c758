// The chat that is open, the list of the others, and asking for an answer.
import { attached, setAttached, wireAttachments } from "./attachments.js";
import { KeyError, streamAnswer } from "./client.js";
import { button, byId, make } from "./dom.js";
import { storeImages } from "./images.js";
import { answerView, isSending, userView } from "./messages.js";
import { chosenModel, listModels, openSettings, wireSettings } from "./settings.js";
import { newChat, removeChat, storeChat, storedChats, storedSettings } from "./storage.js";

/** @import { Chat, Message } from "./storage.js" */

const draft = byId("draft", HTMLTextAreaElement);
const scroller = byId("scroller", HTMLElement);
const notice = byId("notice", HTMLElement);
const menu = byId("menu", HTMLButtonElement);

let chat = chatInAddress();
/** @type {{ chat: Chat, answer: Message, stopper: AbortController } | null} */
let running = null;
/** Shows what has been added to the last answer. */
let updateLast = () => {};

/** @returns {Chat} */
function chatInAddress() {
  return storedChats().find(({ id }) => `#${id}` === location.hash) ?? newChat();
}

/** @type {(error: unknown) => void} */
function report(error) {
  notice.textContent = error instanceof Error ? error.message : String(error);
  if (error instanceof KeyError) openSettings("key");
}

/** @returns {void} */
function reportNoRoom() {
  report("The browser has no room to keep this chat. Delete older ones.");
}

/** @type {(changed: Chat) => void} */
function save(changed) {
  try {
    storeChat(changed);
    storeImages(storedChats).catch(reportNoRoom);
  } catch {
    reportNoRoom();
  }
  history.replaceState(null, "", `#${chat.id}`);
  showChats();
}

/** @type {(isShown: boolean) => void} */
function showMenu(isShown) {
  menu.ariaExpanded = String(document.body.classList.toggle("shows-chats", isShown));
}

/** @returns {void} */
function showChats() {
  const rows = storedChats().map((each) => {
    const title = each.messages[0].content.trim().slice(0, 80) || "An image";
    const opener = button(title, () => open(each.id === running?.chat.id ? running.chat : each));
    opener.classList.add("chat-title");
    opener.ariaCurrent = String(each.id === chat.id);
    const remover = button("×", () => {
      if (!confirm(`Delete the chat “${title}”?`)) return;
      if (each.id === running?.chat.id) running.chat.messages = [];
      if (each.id === running?.chat.id) running.stopper.abort();
      removeChat(each);
      storeImages(storedChats).catch(report);
      open(each.id === chat.id ? newChat() : chat);
    });
    remover.ariaLabel = `Delete ${title}`;
    return make("li", {}, [opener, remover]);
  });
  byId("chat-list", HTMLElement).replaceChildren(...rows);
}

/** @returns {void} */
function showMessages() {
  updateLast = () => {};
  const views = chat.messages.map((message, index) => {
    const earlier = () => chat.messages.slice(0, index);
    if (message.role === "user")
      return userView(message, (content) => ask([...earlier(), { ...message, content }], content));
    const isLast = index === chat.messages.length - 1;
    const { view, update } = answerView(message, isLast ? () => ask(earlier(), "") : null);
    if (isLast) updateLast = update;
    return view;
  });
  byId("messages", HTMLElement).replaceChildren(...views);
  scroller.scrollTop = scroller.scrollHeight;
  showRunning();
}

/** @returns {void} */
function showRunning() {
  byId("send", HTMLElement).hidden = running !== null;
  byId("stop", HTMLElement).hidden = running === null;
  const last = byId("messages", HTMLElement).lastElementChild;
  if (last) last.ariaBusy = String(running?.chat === chat);
  /** @type {NodeListOf<HTMLButtonElement>} */
  const buttons = document.querySelectorAll(".actions button");
  for (const each of buttons) each.disabled = running !== null;
}

/** @returns {void} */
function followAnswer() {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  updateLast();
  if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

/** @type {(opened: Chat) => void} */
function open(opened) {
  chat = opened;
  history.replaceState(null, "", `#${chat.id}`);
  showMenu(false);
  showChats();
  showMessages();
  draft.focus();
}

/** @returns {boolean} */
function isBusy() {
  if (running) report("An answer is still being written. Wait for it, or stop it.");
  return running !== null;
}

/**
 * Makes these the chat's messages, and adds an answer. If none comes, the chat goes back to what it was.
 * @param {Message[]} messages
 * @param {string} typed It then goes back to the box.
 * @returns {Promise<void>}
 */
async function ask(messages, typed) {
  if (isBusy()) return;
  const asked = chat;
  const before = asked.messages;
  /** @type {Message} */
  const answer = { role: "assistant", content: "", model: chosenModel() };
  const stopper = new AbortController();
  running = { chat: asked, answer, stopper };
  asked.messages = [...messages, answer];
  notice.textContent = "";
  // What an edit or a new try replaces stays stored until there is something in its place.
  if (messages.length > before.length) save(asked);
  showMessages();
  draft.focus();

  let frame = 0;
  const onChange = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(followAnswer);
  };
  try {
    await streamAnswer(messages, answer, { settings: storedSettings(), signal: stopper.signal, onChange });
  } catch (error) {
    answer.ending = stopper.signal.aborted ? "stopped" : "interrupted";
    if (!stopper.signal.aborted) report(error);
    if (!answer.content && !answer.thinking && asked.messages.length > 0) {
      asked.messages = before;
      draft.value = [typed, draft.value].filter(Boolean).join("\n");
      if (messages.length > before.length) setAttached([...(messages.at(-1)?.images ?? []), ...attached()]);
      showMessages();
    }
  }
  running = null;
  save(asked);
  followAnswer();
  if (document.activeElement?.id === "stop") draft.focus();
  showRunning();
  byId("announcement", HTMLElement).textContent = answer.content;
}

/** @type {(event: Event) => void} */
function submit(event) {
  event.preventDefault();
  const content = draft.value;
  const images = attached();
  if ((!content.trim() && images.length === 0) || isBusy()) return;
  draft.value = "";
  setAttached([]);
  ask([...chat.messages, { role: "user", content, images }], content);
}

/** @returns {void} */
function refreshModels() {
  notice.textContent = "";
  listModels().catch(report);
}

byId("composer", HTMLFormElement).onsubmit = submit;
draft.addEventListener("keydown", (event) => {
  if (isSending(event)) submit(event);
});
byId("stop", HTMLButtonElement).onclick = () => running?.stopper.abort();
byId("new-chat", HTMLButtonElement).onclick = () => open(newChat());
menu.onclick = () => showMenu(menu.ariaExpanded !== "true");
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) running?.stopper.abort();
});
addEventListener("pagehide", () => {
  if (running?.answer.content || running?.answer.thinking) save(running.chat);
});
addEventListener("hashchange", () =>
  open(location.hash === `#${running?.chat.id}` && running ? running.chat : chatInAddress()),
);
// Another tab has changed a chat.
addEventListener("storage", ({ key }) => {
  showChats();
  if (!key?.endsWith(chat.id) || running?.chat === chat) return;
  chat = chatInAddress();
  showMessages();
});
wireAttachments(report);
wireSettings(refreshModels);
open(chat);
refreshModels();
