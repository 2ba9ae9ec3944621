// Comments on a PR's lines. They are kept in sessionStorage, so they survive a reload or a new head,
// and are submitted with whichever button is pressed under the diff.
const KEY = `comments ${location.pathname}`;
const ROWS = ".lines > div:not(.note)";
let comments = JSON.parse(sessionStorage.getItem(KEY) ?? "[]"); // as review.line_comments.Draft
let sent = [];
const editors = new WeakMap(); // by comment

const reviewForm = () => document.querySelector("form[id^=verdict]");
const written = () => comments.filter((comment) => comment.text.trim());
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const label = ({ path, line }) => `${path}:${line}`;
const isSamePlace = (a, b) => ["path", "line", "side", "head", "since"].every((key) => a[key] === b[key]);

// A removed line has a number only in the old file, which depends on what the diff starts from.
function placeOf(row) {
  const { path, oldPath, head, since } = row.closest(".file").dataset;
  const [before, after] = [...row.querySelectorAll("i")].map((cell) => Number(cell.textContent));
  return after
    ? { path, line: after, side: "new", head, since: "" }
    : { path: oldPath, line: before, side: "old", head, since };
}

function store() {
  sessionStorage.setItem(KEY, JSON.stringify(written()));
  const list = document.getElementById("comments");
  list.replaceChildren(...written().map(entryOf));
  list.hidden = !list.children.length;
}

// Builds a comment's entry in the list beside the buttons, which shows it even if its line is gone.
function entryOf(comment) {
  const isEarlier = comment.head !== document.querySelector("[data-shown]").dataset.shown;
  const place = label(comment) + (isEarlier ? ` at ${comment.head.slice(0, 12)}` : "");
  const entry = make("li");
  entry.append(
    make("span", { className: "mono dim", textContent: place }),
    make("span", { className: "prose grow", textContent: comment.text }),
    removeButton(comment, "link dim", () => reviewForm()?.elements.note.focus()),
  );
  return entry;
}

function removeButton(comment, className, moveFocus) {
  const button = make("button", { type: "button", className, textContent: "Remove" });
  button.ariaLabel = `Remove the comment on ${label(comment)}`;
  button.onclick = () => {
    forget([comment]);
    moveFocus();
  };
  return button;
}

function forget(gone) {
  for (const comment of gone) editors.get(comment)?.remove();
  comments = comments.filter((comment) => !gone.includes(comment));
  store();
}

function editorOf(comment, row) {
  if (editors.get(comment)?.isConnected) return editors.get(comment);
  const field = make("textarea", { value: comment.text, ariaLabel: `Comment on ${label(comment)}` });
  field.placeholder = "It goes to the agent when you request changes";
  field.oninput = () => {
    comment.text = field.value;
    store();
  };
  field.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    focusRow(row);
    if (!comment.text.trim()) forget([comment]);
  };
  const editor = make("p", { className: "comment" });
  editor.append(field, removeButton(comment, "", () => focusRow(row)));
  row.after(editor);
  editors.set(comment, editor);
  return editor;
}

function commentOn(row) {
  const place = placeOf(row);
  if (!comments.some((comment) => isSamePlace(comment, place))) comments.push({ ...place, text: "" });
  editorOf(comments.find((comment) => isSamePlace(comment, place)), row).querySelector("textarea").focus();
}

function focusRow(row) {
  if (!row) return;
  row.tabIndex = -1;
  row.focus();
}

// Makes each file's lines one Tab stop, but only while the PR can be commented on.
function offerComments() {
  for (const lines of document.querySelectorAll(".lines")) {
    if (reviewForm()) lines.tabIndex = 0;
    else lines.removeAttribute("tabindex");
  }
}

document.addEventListener("htmx:afterSettle", () => {
  offerComments();
  for (const row of comments.length ? document.querySelectorAll(ROWS) : []) {
    const place = placeOf(row), comment = comments.find((each) => isSamePlace(each, place));
    if (comment) editorOf(comment, row);
  }
});
document.addEventListener("refreshed", offerComments);

document.addEventListener("click", ({ target }) => {
  if (reviewForm() && target.matches(`${ROWS} > i`)) commentOn(target.parentElement);
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event, step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (!reviewForm() || !target.matches(`.lines, ${ROWS}`) || !(step || key === "Enter")) return;
  event.preventDefault();
  const rows = [...target.closest(".lines").querySelectorAll(ROWS)];
  if (!rows.includes(target)) focusRow(rows.find((row) => row.matches(".added, .removed")) ?? rows[0]);
  else if (step) focusRow(rows[rows.indexOf(target) + step]);
  else commentOn(target);
});

document.addEventListener("formdata", ({ target, formData }) => {
  if (target !== reviewForm()) return;
  sent = written();
  formData.set("comments", JSON.stringify(sent));
});
document.addEventListener("accepted", ({ detail: form }) => form.id.startsWith("verdict") && forget(sent));

store();
