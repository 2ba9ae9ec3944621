// Replaces a diff that failed to load with the reason and a retry button.
function offerRetry(event) {
  const part = event.target, { xhr } = event.detail;
  if (!part.matches(".diff, .diff .lines")) return;
  event.stopPropagation();
  const answer = new DOMParser().parseFromString(xhr.responseText, "text/html");
  const reason = xhr.status ? `The diff did not load (${xhr.status}).` : "devorch could not be reached for the diff.";
  const problem = Object.assign(document.createElement("p"), { className: "problem", role: "alert" });
  const retry = Object.assign(document.createElement("button"), { type: "button", textContent: "Try again" });
  retry.onclick = () => htmx.ajax("GET", part.getAttribute("hx-get"), { source: part });
  problem.append(answer.querySelector(".problem")?.textContent ?? reason, retry);
  const hadFocus = part.contains(document.activeElement);
  part.replaceChildren(problem);
  if (hadFocus) retry.focus();
}

for (const failure of ["htmx:responseError", "htmx:sendError"]) document.addEventListener(failure, offerRetry, true);

// Opens and focuses a file that is picked from the list.
document.addEventListener("click", (event) => {
  const link = event.target.closest(".listing a");
  if (!link) return;
  event.preventDefault();
  const file = link.closest(".diff").querySelector(link.hash);
  file.open = true;
  file.querySelector("summary").focus({ preventScroll: true });
  file.scrollIntoView();
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".folding button")) return;
  for (const file of target.closest(".diff").querySelectorAll(".file")) file.open = target.dataset.open === "all";
});
