// Draws the figures, sorts tables, and lets a table cell zoom a figure.
"use strict";

const CONFIG = { responsive: true, displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d"] };
const plots = [...document.querySelectorAll(".plot")];

async function drawAll() {
  const figures = plots.map((plot) => JSON.parse(plot.nextElementSibling.textContent));
  plots.forEach((plot, index) => (plot.style.height = `${figures[index].layout.height}px`));
  for (const [index, plot] of plots.entries()) {
    await new Promise((resume) => setTimeout(resume)); // Keeps the page responsive between figures.
    await Plotly.newPlot(plot, figures[index].data, figures[index].layout, CONFIG);
  }
  document.body.dataset.drawn = "true";
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const collator = new Intl.Collator("en", { numeric: true });
  const numeric = heading.classList.contains("number");
  const number = (text) => parseFloat(text.replaceAll(",", ""));
  const rows = [...body.rows].map((row) => [row.cells[heading.cellIndex].textContent, row]);
  rows.sort(([a], [b]) => (a === "–") - (b === "–") || sign * (numeric ? number(a) - number(b) : collator.compare(a, b)));
  body.append(...rows.map(([, row]) => row));
}

function zoom({ figure, start, end }) {
  const plot = plots.find((candidate) => candidate.dataset.name === figure);
  Plotly.relayout(plot, { "xaxis.range": [Number(start), Number(end)] });
  plot.scrollIntoView({ behavior: "smooth" });
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("th")) sortBy(target);
  if (target.matches("button[data-figure]")) zoom(target.dataset);
});
drawAll();
