// Keeps drafts of the admin's forms until the server accepts them, and ignores a double click.
import { forgetDraftsOf, restoreDrafts } from "./drafts.js";

const DOUBLE_CLICK_MS = 2000; // the server recognises a later repeat
const SENT_FROM = "sent from";
let sentAt = -Infinity;

// Otherwise Back restores checkboxes by position, and a different row may be there by then.
for (const form of document.forms) form.autocomplete = "off";

document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < DOUBLE_CLICK_MS) return event.preventDefault();
  sentAt = event.timeStamp;
  sessionStorage.setItem(SENT_FROM, location.pathname);
});
addEventListener("pageshow", () => (sentAt = -Infinity));

// A message shows that the admin got the form. A sign-in page or a network error has none.
const sentFrom = sessionStorage.getItem(SENT_FROM);
sessionStorage.removeItem(SENT_FROM);
if (sentFrom && document.querySelector(".messagelist")) forgetDraftsOf(sentFrom);
restoreDrafts();
