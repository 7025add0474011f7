// The URL's fragment holds the whole state: the controls write it, and `show` reads it.
const PAGE_SIZE = 100;
const find = (selector) => document.querySelector(selector);
// Capitals make one of ß and ss, and of Greek's two sigmas.
const folded = (text) => text.normalize("NFKC").toLowerCase().toUpperCase();
const count = (number) => number.toLocaleString("en");
const signed = (number) => (number >= 0.05 ? "+" : "") + number.toFixed(1).replace("-0.0", "0.0");
const address = (...more) => `#${new URLSearchParams([...new FormData(find("form")), ...more])}`;
const controls = find("form").elements;
const boxes = [...document.querySelectorAll("[type=checkbox]")];
const rows = Array.from(find("#sentences tbody").rows, (node, index) => {
  const texts = Array.from(node.querySelectorAll("div"), (div) => div.textContent);
  const cells = [...node.cells].slice(3); // the systems'
  const scores = cells.map((cell) => Number(cell.dataset.chrf));
  return { node, line: index + 1, text: folded(texts.join("\n")), outputs: texts.slice(2), cells, scores };
});
let system, base;
const gain = ({ scores }, index = system) => scores[index] - scores[base];

function passes({ cells, outputs }, { name }) {
  if (name === "changed") return outputs[system] !== outputs[base];
  return cells[system].querySelector(`.${name}`) !== null;
}

function marked(row) {
  row.cells.forEach((cell, index) => {
    const [rival, mark] = index === base ? [system, "removed"] : [base, "added"];
    for (const run of cell.querySelectorAll("[data-lacking]")) {
      run.className = JSON.parse(run.dataset.lacking).includes(rival) ? mark : "";
    }
    const change = index === base ? "baseline" : signed(gain(row, index));
    cell.lastChild.textContent = `chrF ${row.scores[index].toFixed(1)} (${change})`;
  });
  row.node.querySelector("a").href = address(["line", row.line]);
  return row.node;
}

function setControls(state) {
  for (const control of controls) {
    if (control.type === "checkbox") control.checked = state.has(control.name);
    else control.value = state.get(control.name) ?? "";
    if (control.selectedIndex === -1) control.selectedIndex = 0;
  }
  base = controls.baseline.selectedIndex;
  if (controls.system.selectedIndex === base) controls.system.selectedIndex = base ? 0 : 1;
  system = controls.system.selectedIndex;
  document.querySelectorAll("section").forEach((scores, index) => (scores.hidden = index !== base));
}

function show() {
  const state = new URLSearchParams(location.hash.slice(1));
  setControls(state);
  const query = folded(controls.search.value);
  const isKept = (row) => boxes.every((box) => !box.checked || passes(row, box));
  const found = rows.filter((row) => row.text.includes(query) && isKept(row));
  for (const box of boxes) {
    box.nextElementSibling.textContent = count(found.filter((row) => passes(row, box)).length);
  }
  const sign = { gain: -1, loss: 1, line: 0 }[controls.order.value];
  found.sort((a, b) => sign * (gain(a) - gain(b)));

  const linked = rows[state.get("line") - 1];
  const place = found.includes(linked) ? found.indexOf(linked) : Number(state.get("from"));
  const start = place in found ? place - (place % PAGE_SIZE) : 0;
  const shown = found.slice(start, start + PAGE_SIZE);
  find("#sentences tbody").replaceChildren(...shown.map(marked));
  const range = `${count(start + 1)}–${count(start + shown.length)} of ${count(found.length)}`;
  find("[role=status]").textContent = found.length ? range : "No sentence matches";
  for (const [id, from] of [["#previous", start - PAGE_SIZE], ["#next", start + PAGE_SIZE]]) {
    Object.assign(find(id), { href: address(["from", from]), inert: !(from in found) });
  }
  linked?.node.querySelector("a").focus();
  if (state.has("from")) find("#sentences").scrollIntoView();
}

find("form").addEventListener("input", ({ target }) => {
  if (controls.system.value === controls.baseline.value) {
    [controls.system.value, controls.baseline.value] = [base, system];
  }
  const isTyping = target.name === "search" && history.state === "search"; // one step for Back
  history[isTyping ? "replaceState" : "pushState"](target.name, "", address());
  show();
});
find("form").addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", show);
show();
