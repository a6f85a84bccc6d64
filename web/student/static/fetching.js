// Waits for a commit to be fetched. Its page then leads on to the submission.

import { announce, fetchAgain, update } from "./page.js";

const LONGEST_PAUSE_MS = 15000;

// A form that the back button restores is a new request: its branch may have moved since.
export function renewKey(form) {
  const made = form.elements.key.value;
  addEventListener("pageshow", () => (form.elements.key.value = `${made}-${Date.now()}`));
}

export function awaitFetch(pause = 500) {
  setTimeout(async () => {
    const { status, page } = await fetchAgain().catch(() => ({ status: 503 }));
    if (status === 200) {
      update(page);
      announce(document.querySelector("#outlook").textContent.trim());
    } else if (status < 500 && status !== 429) return location.reload(); // follows the redirect
    if (document.querySelector("[data-fetching]")) awaitFetch(Math.min(pause * 1.5, LONGEST_PAUSE_MS));
  }, pause);
}
