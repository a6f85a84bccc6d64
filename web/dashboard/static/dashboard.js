// Keeps a page live: fetches it again, and changes only what differs. Nodes stay where they are,
// so focus, scrolling, typed text, a selection and an open dialog all survive.

const REFRESH_MS = 2000;
const TIMEOUT_MS = 15000;
const COLOUR_CODES = /\x1b\[[0-9;]*[A-Za-z]/g;

const main = document.querySelector("main");
const button = document.querySelector("#live");
let paused = false;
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
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  return node === log || patchChildren(node, fresh);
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

function tell(word, tone) {
  if (button.textContent !== word) button.textContent = word;
  button.className = `quiet ${tone}`;
  button.hidden = false;
}

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (reply.redirected) return location.assign(reply.url); // signed out, or the token was revoked
  if (reply.status >= 500) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = withoutBlanks(page.querySelector("main"));
  if (paused) return;
  if (patchChildren(main, fresh) && !fresh.hasAttribute("data-live")) delete main.dataset.live;
}

async function keepLive() {
  let reached = true;
  if (!paused && !document.hidden) await refresh().catch(() => (reached = false));
  if (!main.hasAttribute("data-live")) button.hidden = true;
  else if (!paused) resume(REFRESH_MS, reached);
}

function resume(delay, reached = true) {
  tell(reached ? "Live" : "Reconnecting", reached ? "good" : "warn");
  clearTimeout(timer);
  timer = setTimeout(keepLive, delay);
}

function follow(log) {
  const source = new EventSource(log.dataset.stream);
  const most = Number(log.dataset.most);
  let length = 0;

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
  on("end", () => source.close());
  // A browser resumes a stream that breaks, but gives up on one that is refused.
  source.addEventListener("error", () => {
    if (source.readyState !== EventSource.CLOSED) return;
    log.replaceChildren();
    setTimeout(() => (log.dataset.stream ? follow(log) : location.reload()), REFRESH_MS);
  });
}

const log = document.querySelector("[data-stream]");
if (log) follow(log);

if (main.hasAttribute("data-live")) {
  withoutBlanks(main);
  button.addEventListener("click", () => {
    paused = !paused;
    if (paused) tell("Paused", "idle");
    else resume(0);
  });
  resume(REFRESH_MS);
}
