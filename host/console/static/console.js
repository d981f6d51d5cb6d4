// Keeps the page current, and sends forms without leaving it. Every page also works without this script.
"use strict";

const REFRESH_MS = 2000;
const REST_FACTOR = 50; // a costly page refreshes less often, and leaves the host to its chats
const LONGEST_REST_MS = 10000;
const PAGE_PATIENCE_MS = 10000;
const SETTLE_MS = 600;
const NOTICE_MS = 6000;

const byId = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
let isPressing = false;
let latestRefresh = 0;
let costMs = 0;

// Make `old` look like `fresh`, touching only what differs. An element with an id is never reused for
// another, so a button keeps its meaning under a finger, and fields keep what was typed.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.matches("input:not([type=hidden]), textarea, select:focus")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  const spare = Map.groupBy(old.childNodes, kindOf);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = spare.get(kindOf(child))?.shift();
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const leftover of [...spare.values()].flat()) leftover.remove();
  let next = old.firstChild;
  for (const child of wanted) {
    // Moving an element would take its focus, so the others move around the one that has it.
    if (child === next || (child.parentNode === old && child.contains(document.activeElement))) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

function kindOf(node) {
  return `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
}

function isSelecting() {
  const selection = getSelection();
  return !selection.isCollapsed && byId("live").contains(selection.anchorNode);
}

// Buttons that have just come or moved take no press for a moment: it was aimed at another row's.
function update(fresh) {
  const forms = () => [...document.querySelectorAll(".row > form")];
  const tops = new Map(forms().map((form) => [form, form.getBoundingClientRect().top]));
  patch(byId("live"), fresh);
  for (const form of forms().filter((each) => tops.get(each) !== each.getBoundingClientRect().top)) {
    form.animate({ opacity: [0.3, 1], pointerEvents: ["none", "none"] }, SETTLE_MS);
  }
}

async function refresh() {
  const mine = ++latestRefresh;
  let state = "offline";
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PAGE_PATIENCE_MS) });
    const fresh = parse(await response.text()).getElementById("live");
    if (mine !== latestRefresh) return;
    costMs = Number(response.headers.get("Server-Timing")?.match(/dur=(\d+)/)?.[1] ?? 0);
    if (response.status === 401) state = "signed-out";
    else if (response.status === 503) state = "store-away";
    else if (fresh) {
      state = "live";
      // A refused form's address is no page, and that must not replace the reason for the refusal.
      const keepsProblem = response.status === 404 && byId("problem");
      if (!isPressing && !isSelecting() && !keepsProblem) update(fresh);
    }
  } catch {
    // The state says so, and the next round tries again.
  }
  document.body.dataset.state = state;
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, Math.max(REFRESH_MS, Math.min(costMs * REST_FACTOR, LONGEST_REST_MS)));
}

function show(notice) {
  byId("notices").querySelectorAll(".notice:not(:has(code))").forEach((earlier) => earlier.remove());
  byId("notices").append(notice);
  if (!notice.matches(".bad, :has(code)")) setTimeout(() => notice.remove(), NOTICE_MS);
}

function pointTo(form, name) {
  for (const field of form.elements) field.ariaInvalid = name && field.name === name ? "true" : null;
  const wrong = form.querySelector("[aria-invalid]");
  wrong?.closest("details")?.setAttribute("open", "");
  wrong?.focus();
}

async function submit(event) {
  const { target: form, submitter } = event;
  if (!form.matches("[data-action]")) return;
  event.preventDefault();
  if (form.ariaBusy || (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm))) return;
  const body = new URLSearchParams(new FormData(form, submitter));
  let isEdited = false;
  form.addEventListener("input", () => (isEdited = true), { once: true });
  form.ariaBusy = "true";
  const response = await fetch(submitter?.getAttribute("formaction") ?? form.getAttribute("action"), { method: "POST", body })
    .catch(() => null);
  const answer = parse((await response?.text().catch(() => "")) ?? "");
  form.ariaBusy = null;
  const notice = answer.querySelector(".notice") ?? byId("no-answer").content.firstElementChild.cloneNode(true);
  if (notice.dataset.goto) return location.assign(notice.dataset.goto);
  if (response?.ok && !isEdited) form.reset(); // the next entry may have begun while this one was under way
  show(notice);
  getSelection().removeAllRanges();
  pointTo(form, notice.dataset.field);
  await refresh();
}

// `replylane status --link` puts a short-lived pass in the fragment.
function usePass() {
  if (!/^#\d+\.\w+$/.test(location.hash)) return;
  const pass = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (byId("sign-in")) {
    byId("sign-in").elements.token.value = pass;
    byId("sign-in").submit();
  }
}

usePass();
addEventListener("hashchange", usePass);
if (byId("live")) {
  addEventListener("submit", submit);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  addEventListener("pointerdown", (event) => (isPressing = event.button === 0));
  for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => (isPressing = false));
  addEventListener("click", ({ target }) => target.closest(".dismiss")?.closest(".notice").remove());
  document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  document.body.dataset.state = "live";
  setTimeout(keepFresh, REFRESH_MS);
}
