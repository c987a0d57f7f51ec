// Zooming, searching and sorting. Every figure on the page was worked out before it got here.
"use strict";

const all = (root, selector) => [...root.querySelectorAll(selector)];

// Listeners sit on the document, so that they also serve a report that the workbench adds later.
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

on("click", "[data-show]", (button) => {
  const section = button.closest("section");
  for (const other of all(section, "[data-show]")) other.setAttribute("aria-pressed", other === button);
  for (const view of all(section, "[data-view]")) view.hidden = view.dataset.view !== button.dataset.show;
});

for (const type of ["pointerover", "focusin"]) {
  on(type, "svg :has(> title)", (shape) => {
    const readout = shape.closest("section").querySelector(".readout");
    if (readout) readout.textContent = shape.querySelector("title").textContent;
  });
}

function zoom(frame) {
  const [left, width] = [Number(frame.dataset.x), Number(frame.dataset.w)];
  for (const other of frame.parentNode.children) {
    const start = Math.max(0, (other.dataset.x - left) / width);
    const end = Math.min(1, (Number(other.dataset.x) + Number(other.dataset.w) - left) / width);
    other.toggleAttribute("hidden", end - start < 0.0005);
    other.setAttribute("x", `${100 * start}%`);
    other.setAttribute("width", `${100 * Math.max(0, end - start)}%`);
  }
}

on("click", ".flame > svg", zoom);
on("keydown", ".flame > svg", (frame, event) => {
  const shown = all(frame.parentNode, ":scope > :not([hidden])");
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  if (step) shown[shown.indexOf(frame) + step]?.focus();
  else if (event.key === "Enter" || event.key === " ") zoom(frame);
  else if (event.key === "Escape") zoom(frame.parentNode.firstElementChild);
  else return;
  event.preventDefault();
});

on("input", "[data-search]", (input) => {
  const wanted = input.value.toLowerCase();
  for (const frame of all(input.closest("section"), ".flame > svg")) {
    frame.classList.toggle("faded", !frame.querySelector("title").textContent.toLowerCase().includes(wanted));
  }
});

// A long list shows a hundred rows at a time, which keeps it quick.
function showRows(section, most) {
  const wanted = section.querySelector("[data-filter]").value.toLowerCase();
  let matching = 0;
  for (const row of all(section, "tbody tr")) {
    row.hidden = !row.textContent.toLowerCase().includes(wanted) || ++matching > most;
  }
  section.querySelector("[data-more]").hidden = matching <= most;
  section.querySelector("[data-none]").hidden = matching > 0;
}

on("input", "[data-filter]", (input) => showRows(input.closest("section"), 100));
on("click", "[data-more]", (button) => {
  const section = button.closest("section");
  showRows(section, all(section, "tbody tr:not([hidden])").length + 500);
});
on("click", "th button", (button) => {
  const [heading, body] = [button.parentNode, button.closest("table").tBodies[0]];
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = (cell) => ("sort" in cell.dataset ? Number(cell.dataset.sort) : cell.textContent);
  const rows = [...body.rows].map((row) => [key(row.cells[heading.cellIndex]), row]);
  rows.sort(([a], [b]) => sign * ((a > b) - (a < b)));
  body.replaceChildren(...rows.map(([, row]) => row));
  showRows(button.closest("section"), 100);
});

on("click", "[data-copy]", async (button) => {
  const text = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(text);
  // Where the clipboard is closed to the page, the text stays selected.
  await navigator.clipboard?.writeText(text.textContent).catch(() => {});
});
