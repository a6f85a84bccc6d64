// Every page works without this. It adds local times, dropping files, and feedback as it arrives.

import { awaitFetch, renewKey } from "./fetching.js";
import { takeOver } from "./hand-in.js";
import { announce } from "./page.js";
import { localise, nameTheZone } from "./times.js";
import { watch } from "./watch.js";

localise(document);
document.querySelectorAll("#zone").forEach(nameTheZone);
document.querySelectorAll("form#upload").forEach(takeOver);
if (document.querySelector("[data-events]")) watch();
document.querySelectorAll("#from-git form:has(fieldset)").forEach(renewKey);
if (document.querySelector("[data-fetching]")) awaitFetch();

// A browser lends its clipboard only to a secure page.
for (const button of navigator.clipboard ? document.querySelectorAll("[data-copies]") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copies).textContent);
    document.querySelectorAll("[data-copies]").forEach((each) => (each.textContent = each === button ? "Copied" : "Copy"));
    announce(`Copied ${button.dataset.what}.`);
  });
}

// Reloading a page that a form gave would post the form again, and make a second token.
history.replaceState(null, "", location.href);
