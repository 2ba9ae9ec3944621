// The tasks on offer change with each search, so the ticked ones are kept as one draft: their keys.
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
