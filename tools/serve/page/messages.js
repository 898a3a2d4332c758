// How a message looks, and its buttons.
import { button, copyButton, make, updateChildren } from "./dom.js";
import { thumbnail } from "./images.js";
import { markdownElements } from "./markdown.js";

/** @import { Message } from "./storage.js" */

/** @type {WeakMap<Message, string>} The edits that are open, which last while other messages are added. */
const edits = new WeakMap();

/**
 * Enter sends and Shift+Enter starts a line, but on a touch screen, which has no Shift.
 * @param {KeyboardEvent} event
 * @returns {boolean}
 */
export function isSending(event) {
  return event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches;
}

/**
 * @param {Message} message
 * @param {(text: string) => void} resend
 * @returns {HTMLElement}
 */
export function userView(message, resend) {
  const text = make("div", { className: "text", dir: "auto" }, [message.content]);
  const editor = make("textarea", { className: "editor", ariaLabel: "Edited message" });
  const edit = button("Edit", () => {
    showEditor();
    editor.focus();
  });
  text.hidden = !message.content;
  const shown = [...(message.images ?? []).map(thumbnail), text, make("div", { className: "actions" }, [edit])];
  const view = make("article", { className: "user", ariaLabel: "Your message" }, shown);

  /** @returns {void} */
  function showEditor() {
    editor.value = edits.get(message) ?? message.content;
    const actions = make("div", { className: "actions" }, [button("Cancel", cancel), button("Save and send", save)]);
    view.replaceChildren(editor, actions);
  }

  /** @returns {void} */
  function cancel() {
    edits.delete(message);
    view.replaceChildren(...shown);
    edit.focus();
  }

  /** @returns {void} */
  function save() {
    if (editor.value.trim() || message.images?.length) resend(editor.value);
  }

  if (edits.has(message)) showEditor();
  editor.oninput = () => edits.set(message, editor.value);
  editor.onkeydown = (event) => {
    if (event.key !== "Escape" && !isSending(event)) return;
    event.preventDefault();
    (event.key === "Escape" ? cancel : save)();
  };
  return view;
}

/** @type {(message: Message) => string} */
function speedOf({ model, tokens, rate, ending }) {
  const count = tokens && `${tokens} ${tokens === 1 ? "token" : "tokens"}`;
  return [model, count, rate && `${rate.toFixed(1)} tokens/s`, ending].filter(Boolean).join(" · ");
}

/**
 * @param {Message} message
 * @param {(() => void) | null} regenerate Only the last answer has this.
 * @returns {{ view: HTMLElement, update: () => void }} `update` shows what has been added to the message.
 */
export function answerView(message, regenerate) {
  const thought = make("div", { dir: "auto" });
  const thinking = make("details", { className: "thinking" }, [make("summary", {}, ["Thinking"]), thought]);
  const text = make("div", { className: "markdown" });
  const speed = make("span", { className: "speed" });
  const buttons = [copyButton(() => message.content), ...(regenerate ? [button("Regenerate", regenerate)] : [])];
  const actions = make("div", { className: "actions" }, [...buttons, speed]);
  const update = () => {
    thinking.hidden = !message.thinking;
    updateChildren(thought, [new Text(message.thinking ?? "")]);
    updateChildren(text, markdownElements(message.content));
    speed.textContent = speedOf(message);
  };
  update();
  return { view: make("article", { className: "answer", ariaLabel: "Answer" }, [thinking, text, actions]), update };
}
