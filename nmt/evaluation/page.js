const form = document.getElementById("view");
const body = document.querySelector("#sentences tbody");
const rows = Array.from(body.rows, (row) => ({
  row,
  line: Number(row.dataset.line),
  gains: JSON.parse(row.dataset.gains),
}));

form.addEventListener("change", () => {
  const { order, system } = form.elements;
  const sign = { gain: -1, loss: 1, line: 0 }[order.value];
  const kinds = Array.from(form.querySelectorAll("input:checked"), (box) => box.name);
  const shown = rows.filter(({ row }) => kinds.every((kind) => row.classList.contains(kind)));
  shown.sort((a, b) => sign * (a.gains[system.value] - b.gains[system.value]) || a.line - b.line);
  body.replaceChildren();
  shown.forEach(({ row }) => body.append(row));
  document.getElementById("shown").textContent = shown.length.toLocaleString("en");
});
form.reset(); // a browser may bring back the choices of an earlier visit
