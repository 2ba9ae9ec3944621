// Keeps #live current and posts its forms in place. Whatever holds typed text or an open panel is
// marked hx-preserve in the templates, so htmx carries it over a refresh.
const WATCHED_MS = 1500, HIDDEN_MS = 30000;
const live = () => document.getElementById("live");
const inPlace = { target: "#live", swap: "outerHTML" };
let timer, focusedLink;

async function refresh() {
  clearTimeout(timer);
  const selection = getSelection();
  const isReading = !selection.isCollapsed && live().contains(selection.anchorNode);
  if (!isReading) {
    const url = `${location.pathname}?seen=${live().dataset.digest}`;
    await htmx.ajax("GET", url, { ...inPlace, source: "main" }).catch(() => {});
  }
  htmx.trigger(document.body, "tick");
  clearTimeout(timer);
  timer = setTimeout(refresh, document.hidden ? HIDDEN_MS : WATCHED_MS);
}

if (live()) {
  timer = setTimeout(refresh, WATCHED_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}

document.addEventListener("submit", async (event) => {
  const form = event.target, button = event.submitter;
  if (!live()?.contains(form)) return;
  event.preventDefault();
  if (form.ariaBusy || (button?.dataset.confirm && !confirm(button.dataset.confirm))) return;
  form.ariaBusy = "true";
  htmx.trigger("main", "htmx:abort"); // an older refresh must not land after this
  const url = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const values = Object.fromEntries(new FormData(form));
  await htmx.ajax("POST", url, { ...inPlace, source: "#flash", values }).catch(() => {});
  form.ariaBusy = null;
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (new URL(detail.xhr.responseURL).pathname === "/login/") {
    detail.shouldSwap = false;
    location.reload();
  }
  // htmx gives the focus back to elements with an id. Links are found again by their place.
  const element = document.activeElement;
  focusedLink = element.matches("#live a") && {
    selector: `#live a[href="${CSS.escape(element.getAttribute("href"))}"]`, element,
  };
  if (focusedLink) focusedLink.index = [...document.querySelectorAll(focusedLink.selector)].indexOf(element);
});

document.addEventListener("htmx:afterSwap", () => {
  if (focusedLink && !focusedLink.element.isConnected) {
    document.querySelectorAll(focusedLink.selector)[focusedLink.index]?.focus({ preventScroll: true });
  }
  focusedLink = null;
});

document.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
  if (xhr.status) document.getElementById("offline").hidden = true;
  if (xhr.status < 400) return;
  const said = new DOMParser().parseFromString(xhr.responseText, "text/html").querySelector(".problem");
  const message = Object.assign(document.createElement("p"), { className: "problem" });
  message.textContent = said?.textContent ?? `That failed (${xhr.status}). Reload and try again.`;
  document.getElementById("flash").replaceChildren(message);
});

document.addEventListener("htmx:sendError", () => (document.getElementById("offline").hidden = false));
