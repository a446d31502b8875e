"use strict";
// Looks up answers that were computed in Python. Names only ever become text nodes.
const data = JSON.parse(document.getElementById("answers").textContent);
const OUTCOMES_SHOWN = 15;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function chooser(labels, start = 0) {
  const made = element("select", "", ...labels.map((label) => element("option", "", label)));
  made.selectedIndex = start;
  return made;
}

// Three digits of the scale, and two of a small probability.
function shown(number, [low, high]) {
  if (low === 0 && high === 1 && number > 0 && number < 0.001) return number.toExponential(1);
  const digits = 3 - Math.ceil(Math.log10(high - low || 1));
  return number.toFixed(Math.min(Math.max(digits, 0), 20)).replace(/^-(?=[0.]+$)/, "");
}

function inWords([estimate, lower, upper], range) {
  if (lower === null) return "not known: no trial had such a setting";
  const interval = lower === undefined ? "" : ` (${shown(lower, range)} to ${shown(upper, range)})`;
  return shown(estimate, range) + interval;
}

function scale([estimate, lower, upper], [low, high], before) {
  const place = (number) => (100 * (number - low)) / (high - low || 1);
  const mark = (className, from, to) => {
    const made = element("span", className);
    made.style.left = `${place(from)}%`;
    if (to !== undefined) made.style.width = `${place(to) - place(from)}%`;
    return made;
  };
  if (lower === null) return element("div", "scale", mark("interval", low, high));
  const marks = [mark("estimate", estimate)];
  if (lower !== undefined) marks.unshift(mark("interval", lower, upper));
  if (before !== undefined) marks.unshift(mark("before", before));
  return element("div", "scale", ...marks);
}

function showSwitches(home) {
  const controls = data.inputs.map(({ levels, start }) => {
    if (levels.join() !== "0,1") return chooser(levels, start);
    return Object.assign(element("input"), { type: "checkbox", checked: start === 1 });
  });
  const labels = controls.map((control, at) => {
    const name = data.inputs[at].name;
    return control.type === "checkbox" ? element("label", "", control, name) : element("label", "", name, " ", control);
  });
  const row = element("tr", "first");
  const update = () => {
    const code = (control) => (control.type === "checkbox" ? Number(control.checked) : control.selectedIndex);
    const setting = controls.reduce((sum, control, at) => sum * data.inputs[at].levels.length + code(control), 0);
    const answer = data.answers[setting];
    const words = element("td", "number", inWords(answer, data.range));
    row.replaceChildren(element("th", "", data.outcome), words, element("td", "", scale(answer, data.range)));
  };
  home.replaceChildren(element("div", "controls", ...labels), element("table", "answers", element("tbody", "", row)));
  home.append(element("p", "note", data.note));
  home.addEventListener("change", update);
  update();
}

function outcomeRows(outcome, answers) {
  return outcome.rows.map(([state, label], at) => {
    const before = outcome.untouched[state][0];
    return element(
      "tr",
      at ? "" : "first",
      element("th", "", at ? "" : outcome.name),
      element("td", "", label),
      element("td", "number", shown(before, outcome.range)),
      element("td", "number", inWords(answers[state], outcome.range)),
      element("td", "", scale(answers[state], outcome.range, before)),
    );
  });
}

function outcomeTable(outcomes, value) {
  const headings = ["Outcome", "", "Nothing done (ring)", "After it (line)", ""].map((words) => element("th", "", words));
  const rows = outcomes.flatMap(([at, answers]) => outcomeRows(data.outcomes[at], answers[value]));
  return element("table", "answers", element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...rows));
}

function showInterventions(home) {
  const targets = chooser(data.targets.map((target) => target.name));
  const values = element("select");
  const results = element("div");
  const update = () => {
    const target = data.targets[targets.selectedIndex];
    const tables = [target.outcomes.slice(0, OUTCOMES_SHOWN), target.outcomes.slice(OUTCOMES_SHOWN)]
      .filter((outcomes) => outcomes.length)
      .map((outcomes) => outcomeTable(outcomes, values.selectedIndex));
    if (tables.length > 1) {
      const words = `${target.outcomes.length - OUTCOMES_SHOWN} more, which change less`;
      tables[1] = element("details", "", element("summary", "", words), tables[1]);
    }
    const others = target.unchanged === 1 ? "1 other variable does" : `${target.unchanged} other variables do`;
    const unchanged = !tables.length ? "No other variable changes. " : target.unchanged ? `${others} not change. ` : "";
    const warnings = target.warnings.map((warning) => element("p", "warning", warning));
    results.replaceChildren(...warnings, ...tables, element("p", "note", unchanged + data.note));
  };
  const chooseTarget = () => {
    const labels = data.targets[targets.selectedIndex].values;
    values.replaceChildren(...chooser(labels).children);
    values.selectedIndex = labels.length - 1;
    update();
  };
  targets.addEventListener("change", chooseTarget);
  values.addEventListener("change", update);
  const controls = [element("label", "", "Set ", targets), element("label", "", "to ", values)];
  home.replaceChildren(element("div", "controls", ...controls), results);
  chooseTarget();
}

for (const picture of document.querySelectorAll("figure img")) {
  picture.addEventListener("click", () => picture.classList.toggle("whole"));
}
if (data) (data.kind === "switches" ? showSwitches : showInterventions)(document.getElementById("explorer"));
