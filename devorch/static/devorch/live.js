// Keeps #live up to date, by polling if it has a data-digest.
import { restoreDrafts } from "./drafts.js";
import { keepingPlace, morph } from "./morph.js";

const WATCHED_MS = 1500, HIDDEN_MS = 30000;
export const live = document.getElementById("live");
let timer, poll, posts = 0;

// Returns this page's URL, with the inbox rows or the PR head that a refresh must keep. A hidden
// tab lets handled rows go, unless a row is open or ticked.
export function here() {
  const url = new URL(location.pathname + location.search, location.origin);
  const list = live.querySelector("[data-steady]");
  if (list && (!document.hidden || list.querySelector("[open], :checked"))) {
    url.searchParams.set("rows", [...list.children].map((row) => row.id).join(" "));
  }
  const head = live.querySelector("[data-shown]")?.dataset.shown;
  if (head) url.searchParams.set("shown", head);
  return url;
}

// Resolves to null if there is nothing more to do: no answer came, or another page is loading.
export async function request(url, options) {
  const headers = { "HX-Request": "true", "HX-Current-URL": location.href };
  try {
    const response = await fetch(url, { ...options, headers });
    const page = parse(await response.text());
    setOffline(false);
    return hasSignedOut(response.url) ? null : { response, page };
  } catch (error) {
    if (error.name !== "AbortError") setOffline(true);
    return null;
  }
}

const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const setOffline = (isOffline) => (document.getElementById("offline").hidden = !isOffline);

function hasSignedOut(url) {
  const atLogin = new URL(url).pathname === "/login/";
  if (atLogin) location.reload();
  return atLogin;
}

export function show({ response, page }) {
  const fresh = page.getElementById("live");
  if (fresh) {
    document.title = page.title;
    morph(live, fresh);
    restoreDrafts();
    document.dispatchEvent(new Event("refreshed"));
    const said = page.querySelectorAll("#flash p");
    if (said.length) document.getElementById("flash").replaceChildren(...said);
  } else if (!response.ok) {
    showError(page, response.status);
  }
}

function showError(page, status) {
  const message = Object.assign(document.createElement("p"), { className: "problem" });
  message.textContent = page.querySelector(".problem")?.textContent ?? `That failed (${status}). Try again.`;
  document.getElementById("flash").replaceChildren(message);
}

// Runs `post` with polling suspended, so that an older refresh cannot overwrite its response.
export async function withoutRefreshing(post) {
  posts += 1;
  poll?.abort();
  try {
    await post();
  } finally {
    posts -= 1;
  }
}

async function refresh() {
  clearTimeout(timer);
  poll?.abort();
  if (!posts) {
    const url = here();
    url.searchParams.set("seen", live.dataset.digest);
    poll = new AbortController();
    const answer = await request(url, { signal: poll.signal });
    if (answer) keepingPlace(() => show(answer));
  }
  htmx.trigger(document.body, "tick");
  clearTimeout(timer);
  timer = setTimeout(refresh, document.hidden ? HIDDEN_MS : WATCHED_MS);
}

if (live) restoreDrafts();
if (live?.dataset.digest) {
  timer = setTimeout(refresh, WATCHED_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}

// The parts that htmx loads on demand.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (hasSignedOut(detail.xhr.responseURL)) detail.shouldSwap = false;
});
document.addEventListener("htmx:afterSettle", () => live && restoreDrafts());
document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => showError(parse(xhr.responseText), xhr.status));
document.addEventListener("htmx:sendError", () => setOffline(true));
