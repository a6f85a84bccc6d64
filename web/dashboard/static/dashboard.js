// Keeps a page live: fetches it again, and changes only what differs. Nodes stay where they are,
// so focus, scrolling, typed text, a selection and an open dialog all survive. On every page, a
// banner says what is down and how old the figures are.

const REFRESH_MS = 2000;
const TIMEOUT_MS = 15000;
const UNREACHED = "Callboard's web server can't be reached.";
const COLOUR_CODES = /\x1b\[[0-9;]*[A-Za-z]/g;

const main = document.querySelector("main");
const button = document.querySelector("#live");
const banner = document.querySelector("#banner");
const stale = document.querySelector("#stale");
let fetchedAt = Date.now();
let failure = null; // why the last fetch brought nothing
let paused = false;
let isStreaming = false;
let timer;

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function isInUse(node) {
  const typedIn = node.contains(document.activeElement) && document.activeElement.matches("input, select");
  return typedIn || isSelected(node) || Boolean(node.querySelector?.(":popover-open"));
}

const kind = (node) => `${node.nodeName}#${node.id ?? ""}`;

// Both give false if something was left as it is for now, because the reader is using it.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return true;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (isSelected(node)) return false;
    node.data = fresh.data;
    return true;
  }
  if (node.matches(":popover-open")) return false; // it must post what the reader agreed to
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  // A cancelled job's log arrives after its stream has ended.
  const isStreamed = node === log && (isStreaming || log.hasChildNodes());
  return isStreamed || patchChildren(node, fresh);
}

function patchChildren(parent, fresh) {
  const unmatched = Map.groupBy(parent.childNodes, kind);
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(kind(child))?.shift(), child]);
  const gone = [...unmatched.values()].flat();
  if (gone.some(isInUse)) return false;
  gone.forEach((node) => node.remove());

  let whole = true;
  let next = parent.firstChild;
  for (const [node, child] of pairs) {
    if (node) whole = patch(node, child) && whole;
    if (node && node === next) next = next.nextSibling;
    else parent.insertBefore(node ?? child, next);
  }
  return whole;
}

// Blank text between blocks would be matched in place of them, and push them about.
function withoutBlanks(root) {
  for (const parent of [root, ...root.querySelectorAll("div, section, ol, ul, tbody, tr, header")]) {
    for (const child of [...parent.childNodes]) {
      if (child.nodeType === Node.TEXT_NODE && !child.data.trim()) child.remove();
    }
  }
  return root;
}

const isLive = () => main.hasAttribute("data-live");

function spellAge(ms) {
  const seconds = ms / 1000;
  const [unit, name] = [[3600, "h"], [60, "min"]].find(([unit]) => seconds >= 2 * unit) ?? [1, "s"];
  return `${Math.round(seconds / unit)} ${name}`;
}

function show(element, text, className) {
  if (element.textContent !== text) element.textContent = text;
  element.className = className;
  element.hidden = !text;
}

function tell() {
  const age = `What you see is from ${spellAge(Date.now() - fetchedAt)} ago.`;
  if (failure) show(stale, `${failure} ${age}`, "outage bad");
  else show(stale, paused ? `Updates are paused. ${age}` : "", "outage idle");
  main.classList.toggle("stale", Boolean(failure) && isLive());
  banner.querySelector("#outages").hidden = Boolean(failure); // it is as old as the rest

  if (!isLive()) show(button, "", "quiet");
  else if (paused) show(button, "Paused", "quiet idle");
  else if (failure) show(button, "Reconnecting", "quiet bad");
  else if (banner.querySelector("#outages p")) show(button, "Degraded", "quiet bad");
  else show(button, "Live", "quiet good");
}

// Gives why it failed, if it did.
async function refresh() {
  const isWhole = isLive() && !paused;
  const address = isWhole ? location.href : banner.dataset.outages;
  const reply = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (reply.redirected) return location.assign(reply.url); // signed out, or the token was revoked
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const outages = page.querySelector("#outages");
  if (reply.status >= 500 || !outages) return page.querySelector("#refusal")?.textContent ?? UNREACHED;
  patchChildren(banner.querySelector("#outages"), outages);
  if (!isWhole || paused) return;
  const fresh = withoutBlanks(page.querySelector("main"));
  if (patchChildren(main, fresh) && !fresh.hasAttribute("data-live")) delete main.dataset.live;
  fetchedAt = Date.now();
}

async function keepLive() {
  if (!document.hidden) failure = await refresh().catch(() => UNREACHED);
  resume(REFRESH_MS);
}

function resume(delay) {
  tell();
  clearTimeout(timer);
  timer = setTimeout(keepLive, delay);
}

function follow(log) {
  const source = new EventSource(log.dataset.stream);
  const most = Number(log.dataset.most);
  let length = 0;
  isStreaming = true;

  function print(text, className) {
    if (!text) return;
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
    const textContent = text.replace(COLOUR_CODES, "");
    log.append(Object.assign(document.createElement("span"), { className, textContent }));
    length += textContent.length;
    while (length > most && log.children.length > 1 && !isSelected(log.firstChild)) {
      length -= log.firstChild.textContent.length;
      log.firstChild.remove();
    }
    if (atEnd && !isSelected(log)) log.scrollTop = log.scrollHeight;
  }

  const on = (name, act) => source.addEventListener(name, (event) => act(JSON.parse(event.data)));
  on("attempt", ({ number, worker }) => number > 1 && print(`\nAttempt ${number}, on ${worker}\n`, "aside"));
  on("output", (texts) => ["stdout", "stderr"].forEach((stream) => print(texts[stream], stream)));
  on("paused", ({ stream }) => print(`\nThe rest of ${stream} follows when the job ends.\n`, "aside"));
  on("end", () => {
    source.close();
    isStreaming = false;
  });
  // A browser resumes a stream that breaks, but gives up on one that is refused.
  source.addEventListener("error", () => {
    if (source.readyState !== EventSource.CLOSED) return;
    log.replaceChildren();
    setTimeout(() => (log.dataset.stream ? follow(log) : location.reload()), REFRESH_MS);
  });
}

const log = document.querySelector("[data-stream]");
if (log) follow(log);

document.querySelector("[data-as-left]")?.addEventListener("click", (event) => {
  if (history.length < 2) return;
  event.preventDefault();
  history.back();
});

// A large upload takes a while, so its button shows that it is under way. A double click posts once.
addEventListener("submit", ({ target: form }) => form.method === "post" && (form.ariaBusy = "true"));
addEventListener("click", (event) => event.detail > 1 && event.target.closest("form[aria-busy] button") && event.preventDefault());
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));
addEventListener("input", ({ target }) => target.form?.querySelector("#saved")?.remove());

// A dialog that is opened after ticking rows means those rows.
addEventListener("change", ({ target }) => {
  if (!target.matches("[name=student][type=checkbox]")) return;
  const ticked = document.querySelector("[name=student]:checked");
  target.form.elements.who.value = ticked ? "selected" : "everyone";
});

const zone = document.querySelector("[data-own-zone]");
const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (zone?.querySelector(`[value="${ownZone}"]`)) zone.value = ownZone;

if (banner) {
  if (isLive()) withoutBlanks(main);
  button.addEventListener("click", () => {
    paused = !paused;
    resume(paused ? REFRESH_MS : 0);
  });
  document.addEventListener("visibilitychange", () => document.hidden || resume(0));
  resume(REFRESH_MS);
}
