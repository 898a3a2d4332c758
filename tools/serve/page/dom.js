// Making and finding elements. Text only ever enters the page as text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) element.append(child);
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`The page has no ${id}.`);
  return element;
}

/**
 * @param {string} label
 * @param {() => void} action
 * @returns {HTMLButtonElement}
 */
export function button(label, action) {
  return make("button", { type: "button", className: "plain", onclick: action }, [label]);
}

/**
 * Browsers allow copying only on localhost and over HTTPS, so elsewhere the button is hidden.
 * @param {() => string} text
 * @returns {HTMLButtonElement}
 */
export function copyButton(text) {
  const element = button("Copy", async () => {
    await navigator.clipboard.writeText(text());
    element.textContent = "Copied";
    setTimeout(() => element.replaceChildren("Copy"), 1500);
  });
  element.hidden = !isSecureContext;
  return element;
}

/**
 * Leaves the first children that are the same already, so that a selection in them lasts while an answer grows.
 * @param {Element} parent
 * @param {Node[]} children
 * @returns {void}
 */
export function updateChildren(parent, children) {
  let same = 0;
  while (same < children.length && children[same].isEqualNode(parent.childNodes[same] ?? null)) same += 1;
  while (parent.childNodes.length > same) parent.lastChild?.remove();
  for (const child of children.slice(same)) parent.append(child);
}
