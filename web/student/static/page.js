// What the other scripts share.

import { localise } from "./times.js";

const TIMEOUT_MS = 15000;

export const parsed = (html) => localise(new DOMParser().parseFromString(html, "text/html"));

// Tells a screen reader, without moving the focus.
export function announce(text) {
  const region = document.querySelector("#announcer");
  if (region.textContent !== text) region.textContent = text;
}

// This page as it is now, and the reply's status. It is 401 if the session has ended.
export async function fetchAgain() {
  const reply = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) });
  return { status: reply.type === "opaqueredirect" ? 401 : reply.status, page: parsed(await reply.text()) };
}

// Takes the parts that may have changed from a fresh copy of this page.
export function update(page) {
  const focused = document.activeElement.id;
  for (const old of document.querySelectorAll("[data-live]")) old.replaceWith(page.getElementById(old.id));
  document.getElementById(focused)?.focus({ preventScroll: true });
}

export const element = (name, properties, ...children) => {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
};
