// The dialog of settings, and the choice of model.
import { modelNames } from "./client.js";
import { byId } from "./dom.js";
import { storedSettings, storeSettings } from "./storage.js";

const dialog = byId("settings", HTMLDialogElement);
const form = byId("settings-form", HTMLFormElement);
const models = byId("model", HTMLSelectElement);

/**
 * @param {string} [focused] The name of a field.
 * @returns {void}
 */
export function openSettings(focused) {
  const settings = storedSettings();
  dialog.showModal();
  /** @type {NodeListOf<HTMLInputElement>} */
  const fields = form.querySelectorAll("[name]");
  for (const field of fields) {
    field.value = settings[field.name] ?? "";
    if (field.name === focused) field.focus();
  }
}

/** @returns {string | undefined} */
export function chosenModel() {
  return models.value || undefined;
}

/** @returns {Promise<void>} */
export async function listModels() {
  const settings = storedSettings();
  const names = await modelNames(settings);
  models.replaceChildren(...names.map((name) => new Option(name, name, false, name === settings.model)));
  if (names.length === 0) throw new Error("The server's machine has no models. Get one with “infer pull”, and reload.");
}

/**
 * @param {() => void} onDone
 * @returns {void}
 */
export function wireSettings(onDone) {
  byId("open-settings", HTMLButtonElement).onclick = () => openSettings();
  models.onchange = () => storeSettings({ model: models.value });
  form.oninput = ({ target }) => {
    const field = /** @type {HTMLInputElement} */ (target);
    if (field.validity.valid) storeSettings({ [field.name]: field.value });
  };
  form.onsubmit = onDone;
}
