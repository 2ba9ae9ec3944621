// Keeps unsent form input in sessionStorage until its form is accepted, so that it survives Back,
// a reload or a new sign-in. If a draft's field is gone, or someone else has changed its value,
// the draft is shown in #unsent.
const LEFT_OUT = "[type=hidden], [type=password], [type=search], .choices *, #action-toggle";
const FIELDS = `main form[method=post] :is(textarea, select, input)[id]:not(${LEFT_OUT})`;
const keyOf = (path) => `drafts ${path}`;
const KEY = keyOf(location.pathname);
const drafts = JSON.parse(sessionStorage.getItem(KEY) ?? "{}"); // by the field's id

const joined = (options) => [...options].map((option) => option.value).join("\n");

function valueOf(field) {
  if (field.type === "checkbox") return String(field.checked);
  return field.options ? joined(field.selectedOptions) : field.value;
}

function servedValueOf(field) {
  if (field.type === "checkbox") return String(field.defaultChecked);
  if (!field.options) return field.defaultValue;
  const chosen = field.querySelectorAll("[selected]");
  return chosen.length || field.multiple ? joined(chosen) : (field.options[0]?.value ?? "");
}

function setValue(field, text) {
  if (field.type === "checkbox") field.checked = text === "true";
  else if (!field.options) field.value = text;
  else for (const option of field.options) option.selected = text.split("\n").includes(option.value);
}

// Returns the primary key of a field's row. In an admin inline, the field's id is only a position.
const rowOf = (field) => field.closest("tr")?.querySelector("[name$='-id']")?.value;

function inWords(field) {
  if (field.matches("textarea")) return field.value;
  const label = field.labels[0]?.firstChild.textContent.trim().replace(/:$/, "") || field.ariaLabel || field.name;
  if (field.type === "checkbox") return `${label}: ${field.checked ? "yes" : "no"}`;
  return `${label}: ${field.options ? [...field.selectedOptions].map((o) => o.text).join(", ") : field.value}`;
}

export function isEdited(field) {
  return field.matches("input, select, textarea") && valueOf(field) !== servedValueOf(field);
}

function store() {
  sessionStorage.setItem(KEY, JSON.stringify(drafts));
}

export function forgetDrafts(fields) {
  for (const field of fields) delete drafts[field.id];
  store();
}

export function forgetDraftsOf(path) {
  if (path === location.pathname) forgetDrafts(Object.keys(drafts).map((id) => ({ id })));
  sessionStorage.removeItem(keyOf(path));
}

export function restoreDrafts() {
  const unsent = [];
  for (const [id, { text, served, row }] of Object.entries(drafts)) {
    const field = document.getElementById(id);
    const isThere = field && rowOf(field) === row;
    // Restore a draft only if the field still has the value that the draft was based on.
    if (isThere && !isEdited(field) && servedValueOf(field) === served) setValue(field, text);
    if (!isThere || valueOf(field) !== text) unsent.push(id);
  }
  showUnsent(unsent);
}

function showUnsent(ids) {
  const box = document.getElementById("unsent");
  const text = ids.map((id) => drafts[id].words).join("\n\n");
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
  drafts[field.id] = { text: valueOf(field), served: servedValueOf(field), row: rowOf(field), words: inWords(field) };
  store();
});
