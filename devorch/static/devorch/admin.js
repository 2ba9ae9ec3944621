// The admin's forms keep what was typed until the server has it, and a double click sends them once.
import { forgetDraftsOf, restoreDrafts } from "./drafts.js";

const DOUBLE_CLICK_MS = 2000; // the server recognises a later repeat
const SENT_FROM = "sent from";
let sentAt = -Infinity;

// Or Back would tick boxes by their position, where another row may be by then.
for (const form of document.forms) form.autocomplete = "off";

document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < DOUBLE_CLICK_MS) return event.preventDefault();
  sentAt = event.timeStamp;
  sessionStorage.setItem(SENT_FROM, location.pathname);
});
addEventListener("pageshow", () => (sentAt = -Infinity));

// The admin answers with a message. There is none if the form met a sign-in page, or no server.
const sentFrom = sessionStorage.getItem(SENT_FROM);
sessionStorage.removeItem(SENT_FROM);
if (sentFrom && document.querySelector(".messagelist")) forgetDraftsOf(sentFrom);
restoreDrafts();
