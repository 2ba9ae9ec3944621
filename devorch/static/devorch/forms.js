// Submits the forms in #live without leaving the page, and prevents double submission. A button
// with data-confirm asks for confirmation first.
import { forgetDrafts } from "./drafts.js";
import { here, live, request, show, withoutRefreshing } from "./live.js";

const sending = new WeakSet();
let queue = Promise.resolve(); // so that answers are shown in order
let hasClickSubmitted = false;

document.addEventListener("submit", (event) => {
  const form = event.target, button = event.submitter;
  if (!live?.contains(form) || form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (sending.has(form) || (button?.dataset.confirm && !confirm(button.dataset.confirm))) return;
  sending.add(form);
  form.ariaBusy = "true";
  const url = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.pathname;
  const body = new URLSearchParams(new FormData(form, button));
  body.set("csrfmiddlewaretoken", live.dataset.csrf);
  const before = queue;
  queue = withoutRefreshing(async () => {
    await before;
    if (await post(form, url, body)) return;
    sending.delete(form);
    form.ariaBusy = null;
  }).catch(reportError);
});

// Resolves to true if another page is loading.
async function post(form, url, body) {
  const { pathname, search } = here();
  body.set("back", pathname + search);
  let answer = await request(url, { method: "POST", body });
  const renewed = answer?.page.querySelector("[data-renewed]")?.dataset.renewed;
  if (renewed) {
    body.set("csrfmiddlewaretoken", (live.dataset.csrf = renewed));
    answer = await request(url, { method: "POST", body });
  }
  if (!answer) return false;
  const next = answer.response.headers.get("HX-Redirect");
  if (answer.response.ok) forgetDrafts(form.elements);
  if (next) {
    location.assign(next);
    return true;
  }
  if (answer.response.ok) HTMLFormElement.prototype.reset.call(form);
  show(answer);
  if (answer.response.ok) document.dispatchEvent(new CustomEvent("accepted", { detail: form }));
  return false;
}

// Ignores the second click of a double click, when another button, such as Resume, may be there.
document.addEventListener("click", (event) => {
  if (event.detail < 2) hasClickSubmitted = Boolean(event.target.closest("button")?.form);
  else if (hasClickSubmitted) event.preventDefault();
}, true);

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button, summary")) event.preventDefault();
});

// Reloads a page from the back/forward cache, since it may have been left during a submission.
addEventListener("pageshow", ({ persisted }) => persisted && live && location.reload());
