// Follows a submission on one stream, and fetches the page once more when it has been graded.

import { announce, element, fetchAgain, update } from "./page.js";

const RETRY_MS = 5000;

let source;
let timer;

const events = () => document.querySelector("[data-events]")?.dataset.events;

// A class's pages must not all come back in the same moment.
const retry = (ms = RETRY_MS) => (timer = setTimeout(refresh, ms * (0.5 + Math.random())));

function stop() {
  source?.close();
  clearTimeout(timer);
}

function showPlace({ state, position }) {
  const [outlook, badge] = ["#outlook", "#status .badge"].map((it) => document.querySelector(it));
  if (!outlook || !badge.matches(".busy")) return;
  const isQueued = state === "queued";
  if (isQueued && position === null) return;
  const isFirstNews = !isQueued || !document.querySelector("#announcer").textContent;
  badge.textContent = isQueued ? "Waiting" : "Grading";
  outlook.textContent = isQueued ? `It is number ${(position + 1).toLocaleString("en")} in the queue.` : "It is being graded now.";
  if (isFirstNews) announce(outlook.textContent); // not each step of a long queue
}

function follow(isAfterRefresh) {
  stop();
  if (!events() || document.hidden) return;
  let hasProgressed = false;
  source = new EventSource(events());
  source.addEventListener("progress", ({ data }) => {
    hasProgressed = true;
    showPlace(JSON.parse(data));
  });
  source.addEventListener("end", () => {
    stop();
    retry(isAfterRefresh && !hasProgressed ? RETRY_MS / 5 : 0); // never a tight loop
  });
  source.addEventListener("error", () => {
    stop();
    retry();
  });
}

function swapIn(page) {
  if (document.querySelector("#shut") && !page.querySelector("#shut")) return location.reload();
  update(page);
  const news = [...document.querySelectorAll("[data-news]")].map((it) => it.textContent.replace(" / out", " out").trim());
  if (!events()) announce(news.filter(Boolean).join(". ") || "Your submission has been graded.");
}

function tell(text) {
  document.querySelector("#stale")?.remove();
  if (!text) return;
  document.querySelector("#results").before(element("p", { id: "stale", className: "problem warn" }, text));
  announce(text);
}

async function refresh() {
  stop();
  const { status, page } = await fetchAgain().catch(() => ({ status: 503 }));
  if (status === 200) {
    tell("");
    swapIn(page);
    follow(true);
  } else if (status >= 500 || status === 429) {
    tell("Callboard can't be reached just now. Your work is safe, and this page keeps trying.");
    retry();
  } else tell("This page has stopped updating, as you may have been signed out. Your work is safe. Reload to see it.");
}

// A browser opens few connections to one site, so a tab that nobody looks at gives its own up.
export function watch() {
  document.addEventListener("visibilitychange", () => follow(false));
  follow(false);
}
