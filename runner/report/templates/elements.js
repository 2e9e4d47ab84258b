// Small helpers that build the viewer's elements. Text that is given to them stays text.
"use strict";

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const present = (parts) => parts.flat(Infinity).filter((part) => part || part === 0);
// A user may name a field "constructor", so a lookup must not reach the prototype.
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);
const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
const dollars = (usd) => `$${usd.toLocaleString("en", usd < 0.01 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2 })}`;
const rowLabel = (row) => (row.variant ? `${row.model} [${row.variant}]` : row.model);
const seconds = (count) => `${count.toFixed(2)} s`;
// Whether a key was meant for the page, and not for a form or the browser.
const isShortcut = (event) => !(event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...present(children));
  return made;
}

// Keeps a right-to-left name from reordering the text around it.
const isolated = (text) => element("bdi", "", text);
const joined = (parts) => present(parts).map((part, place) => [place > 0 && " · ", isolated(part)]);
const button = (className, onclick, ...children) =>
  Object.assign(element("button", className, children), { type: "button", onclick });
// What scrolls must take the focus, or it could not be scrolled with the keyboard.
const focusable = (made) => Object.assign(made, { tabIndex: 0 });

// A message has its commands in backticks. Backticks inside quotation marks are a user's own, and stay.
function withCode(text) {
  return text.split(/(“[^”]*”|`[^`“]+`)/).map((part, place) => (place % 2 && part[0] === "`" ? element("code", "", part.slice(1, -1)) : part));
}

function fold(title, open, ...content) {
  return Object.assign(element("details", "", element("summary", "", title), content), { open });
}

function table(className, titles, rows) {
  const head = element("thead", "", element("tr", "", titles.map((title) => element("th", "", title))));
  return element("table", className, head, element("tbody", "", rows));
}

// Says which kind of text an element holds, for a search that is limited to one kind.
function searchable(kind, made) {
  if (kind) made.dataset.searchedIn = kind;
  return made;
}

// Wraps parts of an element's text in <mark>. The spans are in order, and may cross inner elements.
// Returns the first <mark> of each span.
function markSpans(root, spans, className) {
  const walk = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const firsts = [];
  let [node, at] = [walk.nextNode(), 0];
  for (const [place, [start, end]] of spans.entries()) {
    while (node && at < end) {
      if (at + node.length > start) {
        if (at < start) node = walk.currentNode = node.splitText(start - at);
        at = Math.max(at, start);
        if (at + node.length > end) node.splitText(end - at);
        const made = element("mark", className);
        node.replaceWith(made);
        made.append(node);
        firsts[place] ??= made;
      }
      at += node.length;
      node = walk.nextNode();
    }
  }
  return firsts;
}

function reveal(target) {
  for (let at = target.closest("details"); at; at = at.parentElement.closest("details")) at.open = true;
  target.scrollIntoView({ block: "center", inline: "nearest" });
}
