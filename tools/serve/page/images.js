// The images of chats, as data URLs by their ids. They are too large for localStorage, so IndexedDB keeps them.
import { make } from "./dom.js";

/** @import { Chat } from "./storage.js" */

const STORE = "images";
/** @type {Map<string, string>} Those that this tab has been given or has read. */
const known = new Map();

/** @type {<Result>(request: IDBRequest<Result>) => Promise<Result>} */
function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

const opening = indexedDB.open("infer");
opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
const database = resultOf(opening);

/**
 * @param {File} file
 * @returns {Promise<string>} Its id.
 */
export function addImage(file) {
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => {
      known.set(id, String(reader.result));
      resolve(id);
    };
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** @type {(id: string) => Promise<string>} */
export async function imageUrl(id) {
  const url = known.get(id) ?? (await resultOf((await database).transaction(STORE).objectStore(STORE).get(id)));
  if (!url) throw new Error("The browser no longer has an image of this chat. Start a new chat.");
  known.set(id, url);
  return url;
}

/** @type {(id: string) => HTMLImageElement} */
export function thumbnail(id) {
  const image = make("img", { className: "thumbnail", alt: "Attached image" });
  imageUrl(id).then(
    (url) => Object.assign(image, { src: url }),
    () => Object.assign(image, { alt: "An image that is lost" }),
  );
  return image;
}

/**
 * Stores the chats' new images, and deletes those that none of them has.
 * @param {() => Chat[]} allChats
 * @returns {Promise<void>}
 */
export async function storeImages(allChats) {
  const transaction = (await database).transaction(STORE, "readwrite");
  const store = transaction.objectStore(STORE);
  const stored = (await resultOf(store.getAllKeys())).map(String);
  const used = new Set(allChats().flatMap(({ messages }) => messages.flatMap(({ images }) => images ?? [])));
  for (const id of stored) if (!used.delete(id)) store.delete(id);
  for (const id of used) if (known.has(id)) store.put(known.get(id), id);
  await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
}
