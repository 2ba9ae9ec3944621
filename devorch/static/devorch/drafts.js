// Typed text is never lost. It is kept in the tab's storage until its form has been accepted, and
// so outlasts a reload or a new sign-in. If its field is gone, it is shown in #unsent.
const FIELDS = "main form[method=post] :is(textarea, input:is([type=text], :not([type])))[id]";
const KEY = `drafts ${location.pathname}`;
const drafts = JSON.parse(sessionStorage.getItem(KEY) ?? "{}"); // by the field's id

export function isEdited(field) {
  if (field.matches("[type=checkbox]")) return field.checked !== field.defaultChecked;
  if (field.matches("select")) return [...field.options].some((o) => o.selected !== o.defaultSelected);
  return field.matches("input, textarea") && field.value !== field.defaultValue;
}

function store() {
  sessionStorage.setItem(KEY, JSON.stringify(drafts));
}

export function forgetDrafts(fields) {
  for (const field of fields) delete drafts[field.id];
  store();
}

export function restoreDrafts() {
  const unsent = [];
  for (const [id, { text, served }] of Object.entries(drafts)) {
    const field = document.getElementById(id);
    // A draft of an older value must not pass for an edit of the present one.
    if (field && !isEdited(field) && field.defaultValue === served) field.value = text;
    if (field?.value !== text) unsent.push(id);
  }
  showUnsent(unsent);
}

function showUnsent(ids) {
  const box = document.getElementById("unsent");
  const text = ids.map((id) => drafts[id].text).join("\n\n");
  box.hidden = !text;
  if (box.querySelector("pre").textContent !== text) box.querySelector("pre").textContent = text;
  box.querySelector("button").onclick = () => {
    forgetDrafts(ids.map((id) => ({ id })));
    box.hidden = true;
  };
}

document.addEventListener("input", ({ target: field }) => {
  if (!field.matches(FIELDS)) return;
  if (!isEdited(field)) return forgetDrafts([field]);
  drafts[field.id] = { text: field.value, served: field.defaultValue };
  store();
});
