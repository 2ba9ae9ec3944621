// Brings the page up to date by changing only what differs, so that focus, selection, typed text,
// ticks and open panels stay. Elements are matched by id. An element with hx-preserve is left
// unchanged for as long as its id is the same.
import { isEdited } from "./drafts.js";

export function morph(old, fresh) {
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
  const focused = document.activeElement;
  Idiomorph.morph(old, fresh, {
    callbacks: {
      beforeNodeMorphed: (node, successor) => !isLeftAlone(node, successor),
      beforeAttributeUpdated: (name) => name !== "open",
    },
  });
  // A browser drops the focus and the selection of an element that was moved.
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (!isCollapsed && hasPlace(anchorNode, anchorOffset) && hasPlace(focusNode, focusOffset)) {
    selection.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
  htmx.process(old);
}

const hasPlace = (node, offset) => node.isConnected && offset <= (node.length ?? node.childNodes.length);

function isLeftAlone(node, successor) {
  if (!(node instanceof Element)) return false;
  if (node.id !== successor.id) return false;
  if ("settled" in successor.dataset) {
    settle(node, successor.dataset);
    return true;
  }
  if (node.id && successor.hasAttribute("hx-preserve")) return true;
  return node.name === successor.name && isEdited(node);
}

// Marks a row as handled. It keeps its place and size, so that no other row moves under the pointer.
function settle(row, { settled: outcome, reason }) {
  row.dataset.settled = outcome;
  row.querySelector(".outcome").textContent = outcome;
  if (reason && !row.querySelector(".reason")) {
    const verdicts = row.querySelector(".line .verdicts");
    verdicts.style.height = `${verdicts.getBoundingClientRect().height}px`;
    Object.assign(verdicts, { className: "verdicts reason", textContent: reason, title: reason });
  }
  for (const control of row.querySelectorAll("button, [type=checkbox]")) {
    Object.assign(control, { disabled: true, checked: false });
  }
}

// Scrolls by as much as `change` moved whatever is under the pointer.
export function keepingPlace(change) {
  const hovered = [...document.querySelectorAll("main :hover")].reverse();
  const tops = hovered.map((element) => element.getBoundingClientRect().top);
  change();
  const index = hovered.findIndex((element) => element.isConnected);
  if (index >= 0) scrollBy(0, hovered[index].getBoundingClientRect().top - tops[index]);
}
