// Posts the form without leaving the page, so that a refusal keeps the files that were chosen.

import { chosenFiles, spellBytes } from "./chosen-files.js";
import { announce, element, fetchAgain, parsed, update } from "./page.js";

const NO_ANSWER = "The server did not answer, so your work may not have arrived. Press Hand in again: it will count only once.";

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// Not `fetch`, which tells nothing of an upload's progress.
function post(url, body, progress) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.upload.addEventListener("progress", ({ loaded, total }) => total && (progress.value = loaded / total));
    request.addEventListener("loadend", () => resolve(request));
    request.open("POST", url);
    request.setRequestHeader("X-Requested-With", "XMLHttpRequest");
    request.send(body);
  });
}

// A browser won't send a file that was saved again after it was chosen.
async function firstChanged(files) {
  for (const [name, file] of files) {
    if (await file.slice(0, 1).arrayBuffer().then(() => false, () => true)) return name;
  }
}

export function takeOver(form) {
  const [problem, progress] = ["#problem", "progress"].map((it) => form.querySelector(it));
  const { csrf, key } = form.elements;
  const files = chosenFiles(form, {
    onChange() {
      key.value = newKey(); // the same key means the same submission
      problem.replaceChildren();
    },
    onUnreadable: () => say("What you dropped could not be read. Choose the files instead."),
  });

  function show(node) {
    problem.replaceChildren(node);
    problem.focus();
  }

  const say = (text) => show(element("p", { className: "problem bad" }, text));

  // Signing in again, in another tab, changes what forms must carry. Gives whether it had.
  async function renewed() {
    const stale = csrf.value;
    csrf.value = (await fetchAgain().catch(() => null))?.page.querySelector("[name=csrf]")?.value ?? stale;
    return csrf.value !== stale;
  }

  async function send(isAnyway) {
    const body = new FormData(form);
    body.delete("file");
    if (isAnyway) body.set("anyway", "true");
    files.forEach((file, name) => body.append("file", file, name));
    const reply = await post(form.action, body, progress);
    return reply.status === 403 && (await renewed()) ? send(isAnyway) : reply;
  }

  async function explain(reply) {
    const page = parsed(reply.responseText);
    const refusal = page.querySelector("#refusal");
    if (refusal?.dataset.code === "not_accepted") update(page); // the dates or the quota have changed
    if (refusal) return show(refusal);
    if (reply.status === 413) return say("The server refused the upload as too large. Nothing was handed in.");
    const changed = await firstChanged(files);
    say(changed ? `${changed} has changed since you chose it. Choose it again.` : NO_ANSWER);
  }

  function setBusy(isBusy) {
    form.ariaBusy = isBusy ? "true" : null;
    progress.hidden = !isBusy;
    progress.value = 0;
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    const size = [...files.values()].reduce((sum, file) => sum + file.size, 0);
    const most = Number(form.dataset.maxBytes);
    if (!files.size) return say("Choose your files first.");
    if (size > most) return say(`These files come to ${spellBytes(size)}, and the limit is ${spellBytes(most)}.`);
    setBusy(true);
    announce("Uploading.");
    const reply = await send(event.submitter?.name === "anyway");
    if (reply.status === 201) return location.assign(reply.getResponseHeader("Location"));
    setBusy(false);
    await explain(reply);
  });

  // A page that Back restores would still be busy, and show the old quota.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
