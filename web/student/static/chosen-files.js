// The files that are about to be handed in. More can be added, since a phone picks one at a time.

import { announce, element } from "./page.js";

const LEFT_OUT = new Set([".git", "__pycache__", ".DS_Store"]);
const MOST_LISTED = 100;

export function spellBytes(bytes) {
  const [unit, name] = [[2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([unit]) => bytes >= unit) ?? [1, "bytes"];
  return `${Number((bytes / unit).toFixed(1))} ${name}`;
}

// Pairs of a path and a file. A folder gives its entries a batch at a time.
async function filesIn(entry) {
  if (LEFT_OUT.has(entry.name)) return [];
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...settle) => entry.file(...settle))]];
  const reader = entry.createReader();
  const found = [];
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const inner of batch) found.push(...(await filesIn(inner)));
  }
  return found;
}

async function dropped({ items }) {
  const pending = [...items].filter((item) => item.kind === "file").map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesIn(entry) : [[file.name, file]];
  });
  return (await Promise.all(pending)).flat();
}

// Gives a map from path to file, which it keeps current.
export function chosenFiles(form, { onChange, onUnreadable }) {
  const [zone, input, list] = [".drop", "[type=file]", ".chosen"].map((it) => form.querySelector(it));
  const files = new Map();

  function row([name, file]) {
    const remove = element("button", { type: "button", className: "quiet", ariaLabel: `Remove ${name}` }, "Remove");
    remove.addEventListener("click", () => {
      change(() => files.delete(name));
      input.focus();
    });
    return element("li", {}, element("span", {}, name), element("small", {}, spellBytes(file.size)), remove);
  }

  function change(edit) {
    if (form.ariaBusy) return;
    edit();
    list.replaceChildren(...[...files].slice(0, MOST_LISTED).map(row));
    if (files.size > MOST_LISTED) list.append(element("li", {}, `and ${files.size - MOST_LISTED} more`));
    announce(`${files.size} ${files.size === 1 ? "file is" : "files are"} chosen.`);
    onChange();
  }

  const add = (pairs) => change(() => pairs.forEach(([name, file]) => files.set(name, file)));

  function takeFromInput() {
    add([...input.files].map((file) => [file.name, file]));
    input.value = ""; // or choosing the same file again, once it is mended, would go unnoticed
  }

  input.required = false;
  input.addEventListener("change", takeFromInput);
  if (input.files.length) takeFromInput(); // chosen before this script arrived
  zone.classList.add("scripted");

  // Anywhere on the page: a near miss would otherwise open the file in place of the page.
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    zone.classList.add("over");
  });
  addEventListener("dragleave", () => zone.classList.remove("over"));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    zone.classList.remove("over");
    dropped(event.dataTransfer).then(add, onUnreadable);
  });
  return files;
}
