// Brings the page up to date by asking for it again. Only what changed is touched, so that
// focus and a selection survive.

const REFRESH_MS = 1000;
const SLOW_MS = 10000;
const REST_PER_REFRESH = 3; // A page that is slow to build is asked for less often.
const SAYS_COPIED_MS = 2000;

let seen = { at: Date.now(), title: document.title };

const keyOf = (node) => node.dataset?.key ?? node.id ?? "";

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.dataset?.copied) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open") shown.setAttribute(name, value); // Folds stay as the reader left them.
  }
  // A node with a key only ever stands for that one thing, so a focused link keeps its meaning.
  const spare = [...shown.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const place = spare.findIndex((old) => old.nodeName === child.nodeName && keyOf(old) === keyOf(child));
    if (place < 0) return child;
    const [kept] = spare.splice(place, 1);
    patch(kept, child);
    return kept;
  });
  for (const child of spare) child.remove();
  wanted.forEach((child, place) => {
    if (shown.childNodes[place] !== child) shown.insertBefore(child, shown.childNodes[place] ?? null);
  });
}

// A slow page is waited for, as long as the server shows that it is alive.
async function fetchPage() {
  const asking = new AbortController();
  const probe = () => fetch("/healthz", { signal: AbortSignal.timeout(SLOW_MS / 2) }).catch(() => asking.abort());
  const probing = setInterval(probe, SLOW_MS);
  return fetch(location.href, { signal: asking.signal }).finally(() => clearInterval(probing));
}

async function refresh() {
  const response = await fetchPage();
  // The page that was asked for may need scripts and styles that a problem's page lacks.
  if (response.ok && document.body.classList.contains("problem")) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement;
  patch(document.querySelector("main"), fresh.querySelector("main"));
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  seen = { at: Date.now(), title: fresh.title };
}

function showReach(isReached) {
  const age = Math.round((Date.now() - seen.at) / 1000);
  document.getElementById("offline").hidden = isReached;
  document.getElementById("age").textContent = age < 100 ? `${age} s` : `${Math.round(age / 60)} min`;
  document.title = isReached ? seen.title : "Not answering · evalq";
  if (isReached) return;
  for (const pill of document.querySelectorAll(".pill.running, .pill.starting")) {
    Object.assign(pill, { className: "pill quiet", textContent: "not known" });
  }
}

document.addEventListener("click", async ({ target }) => {
  const source = document.getElementById(target.dataset.copies);
  if (!source) return;
  // The clipboard is offered only on loopback and over TLS; a selection works anywhere.
  getSelection().selectAllChildren(source);
  const copying = navigator.clipboard?.writeText(source.textContent).then(() => true, () => false);
  target.textContent = target.dataset.copied = (await copying) ? "Copied" : "Selected";
  setTimeout(() => {
    delete target.dataset.copied;
    target.textContent = "Copy";
  }, SAYS_COPIED_MS);
});

for (let tookMs = 0; !document.querySelector("main[data-final]"); ) {
  // A tab in the background still shows its title, which need not be as fresh.
  const restMs = Math.max(REFRESH_MS * (document.hidden ? 5 : 1), Math.min(REST_PER_REFRESH * tookMs, SLOW_MS));
  await new Promise((resolve) => setTimeout(resolve, restMs));
  const askedAt = Date.now();
  showReach(await refresh().then(() => true, () => false));
  tookMs = Date.now() - askedAt;
}
