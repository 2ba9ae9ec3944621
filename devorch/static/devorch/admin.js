// The admin's forms keep what was typed until they are sent, and a double click sends them once.
import { forgetDrafts, restoreDrafts } from "./drafts.js";

const DOUBLE_CLICK_MS = 2000; // the server recognises a later repeat
let sentAt = -Infinity;

// Or Back would tick boxes by their position, where another row may be by then.
for (const form of document.forms) form.autocomplete = "off";

document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < DOUBLE_CLICK_MS) return event.preventDefault();
  sentAt = event.timeStamp;
  forgetDrafts(event.target.elements);
});
addEventListener("pageshow", () => (sentAt = -Infinity));

restoreDrafts();
