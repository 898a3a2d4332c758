// The images that wait beside the message that is being written: pasted, dropped or chosen.
import { button, byId, make } from "./dom.js";
import { addImage, thumbnail } from "./images.js";

const TYPES = ["image/jpeg", "image/png", "image/webp"];
const chooser = byId("chooser", HTMLInputElement);

/** @type {string[]} */
let waiting = [];

/** @returns {string[]} */
export function attached() {
  return waiting;
}

/** @type {(ids: string[]) => void} */
export function setAttached(ids) {
  waiting = ids;
  const rows = ids.map((id) => {
    const remover = button("×", () => setAttached(waiting.filter((each) => each !== id)));
    remover.ariaLabel = "Remove the image";
    return make("li", {}, [thumbnail(id), remover]);
  });
  byId("attached", HTMLElement).replaceChildren(...rows);
}

/** @type {(files: File[]) => Promise<void>} */
async function attach(files) {
  for (const file of files.filter(({ type }) => TYPES.includes(type))) {
    const id = await addImage(file);
    setAttached([...waiting, id]);
  }
  const other = files.find(({ type }) => !TYPES.includes(type));
  if (other) throw new Error(`${other.name} is not a JPEG, PNG or WebP image.`);
}

/** @type {(report: (error: unknown) => void) => void} */
export function wireAttachments(report) {
  /** @type {(event: Event, files: FileList | null | undefined) => void} */
  const take = (event, files) => {
    if (!files?.length) return;
    event.preventDefault();
    attach([...files]).catch(report);
  };
  chooser.accept = TYPES.join();
  byId("attach", HTMLButtonElement).onclick = () => chooser.click();
  chooser.onchange = (event) => {
    take(event, chooser.files);
    chooser.value = "";
  };
  // Office programs copy a picture of the text along with it, and its rich form.
  document.onpaste = (event) => {
    const types = event.clipboardData?.types ?? [];
    if (!types.includes("text/plain") || !types.includes("text/html")) take(event, event.clipboardData?.files);
  };
  document.ondrop = (event) => take(event, event.dataTransfer?.files);
  document.ondragover = (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  };
}
