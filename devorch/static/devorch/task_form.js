// Saves the keys of the ticked dependencies as one draft, since each search replaces the checkboxes.
import { isEdited } from "./drafts.js";

const keys = () => document.getElementById("ticked-keys");

document.addEventListener("change", ({ target }) => {
  if (!target.matches("#choices input")) return;
  keys().value = [...document.querySelectorAll("#choices :checked")].map((box) => box.value).sort().join(" ");
  keys().dispatchEvent(new Event("input", { bubbles: true }));
});

document.addEventListener("DOMContentLoaded", () => {
  if (!isEdited(keys())) return;
  const { choicesUrl, task } = keys().dataset;
  htmx.ajax("GET", `${choicesUrl}?${new URLSearchParams({ task, depends_on: keys().value })}`, "#choices");
});
