// The inbox's checkboxes and keyboard shortcuts.
import { isEdited } from "./drafts.js";

const WOULD_BE_DROPPED = "You typed in this row. Send that with the row's own button, or clear it.";
const rows = () => [...document.querySelectorAll("#inbox > li")];
const ticks = () => [...document.querySelectorAll("#inbox .tick:enabled")];
const handleOf = (row) => row?.querySelector(".line");
let usesKeys = false; // scroll to the focused row only for keyboard users

// Shows on each bulk button how many ticked rows it applies to.
function count() {
  const ticked = ticks().filter((tick) => tick.checked);
  for (const button of document.querySelectorAll("#ticked [data-for]")) {
    const number = ticked.filter((tick) => tick.dataset.takes === button.dataset.for).length;
    button.disabled = !number;
    button.querySelector("span").textContent = number || "";
  }
  const all = document.getElementById("tick-all");
  if (!all) return;
  all.checked = ticked.length > 0 && ticked.length === ticks().length;
  all.indeterminate = ticked.length > 0 && !all.checked;
}

function move(step, from) {
  const ordered = step > 0 ? rows() : rows().reverse();
  const ahead = ordered.slice(ordered.indexOf(from) + 1);
  const next = ahead.filter((row) => !("settled" in row.dataset)).map(handleOf).find(Boolean);
  next?.focus({ preventScroll: !usesKeys });
  return next;
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "tick-all") for (const tick of ticks()) tick.checked = target.checked;
  count();
});

// A bulk button sends no note or budget, so make the form invalid if a ticked row has either.
document.addEventListener("click", ({ target }) => {
  const kind = target.closest("#ticked [data-for]")?.dataset.for;
  for (const tick of kind ? ticks() : []) {
    const fields = [...tick.closest("li").querySelectorAll("details :is(input, textarea)")];
    const applies = tick.checked && tick.dataset.takes === kind;
    tick.setCustomValidity(applies && fields.some(isEdited) ? WOULD_BE_DROPPED : "");
  }
});

// Keeps the ticks after a bulk action, since some may be meant for another button.
document.addEventListener("reset", (event) => event.target.id === "ticked" && event.preventDefault());
document.addEventListener("refreshed", count);
document.addEventListener("pointerdown", () => (usesKeys = false));

// Closes a row that has been handled, and moves the focus to the next row.
document.addEventListener("accepted", ({ detail: form }) => {
  const row = form.closest("#inbox > li");
  if (row && !("settled" in row.dataset)) return;
  row?.querySelector("details")?.removeAttribute("open");
  if (row || form.id === "ticked") move(1, row) ?? move(1) ?? document.getElementById("tidy")?.focus();
});

document.addEventListener("keydown", (event) => {
  usesKeys = true;
  const row = event.target.closest("#inbox > li");
  if (event.key === "Escape") return handleOf(row)?.focus();
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j") move(1, row);
  if (event.key === "k") move(-1, row);
  if (event.key === "Enter" && event.target.matches(".tick")) {
    event.preventDefault();
    handleOf(row).focus();
    handleOf(row).click();
  }
  if (event.key === "x") row?.querySelector(".tick")?.click();
});

count();
