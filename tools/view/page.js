// Puts the page together.

function heading() {
  const tasks = new Set(taskOf).size;
  const summary = `grid ${list(extents)}: ${counted(tasks, "parallel point")}, ${counted(steps.length, "step")}`;
  return element("header", "", element("h1", "", call.kernel),
    element("span", "faint", steps.length ? summary : "no grid point ran"),
    !call.complete && tag("padding", "only these steps are drawn, so gaps are not"),
    findings.length ? tag("bad", counted(findings.length, "finding")) : tag("good", "no findings"));
}

function axisSlider(kind, axis) {
  const slider = Object.assign(element("input"), { type: "range", min: 0, max: extents[axis] - 1 });
  const value = element("output");
  slider.oninput = () =>
    selectNearest(steps[selection.step].map((at, other) => (other === axis ? Number(slider.value) : at)));
  selection.painters.push(() => (slider.value = value.textContent = steps[selection.step][axis]));
  return element("label", "", `axis ${axis}, ${kind}`, slider, value);
}

function controls() {
  const advance = (by) => select((selection.step + by + steps.length) % steps.length);
  const play = element("button", "", "Play");
  let timer = 0;
  play.onclick = () => {
    clearInterval(timer);
    timer = timer ? 0 : setInterval(() => advance(1), 250);
    play.textContent = timer ? "Pause" : "Play";
  };
  document.onkeydown = ({ key, target }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by && !target.matches("input, select")) advance(by);
  };
  const whole = Object.assign(element("input"), { type: "checkbox" });
  whole.onchange = () => {
    selection.wholeArrays = whole.checked;
    select(selection.step);
  };
  const isLong = ({ shape, block }) => shape.some((extent, dim) => extent > 1.5 * PLOT.blocksInView * block[dim]);
  const bar = element("nav", "", play, ...call.axes.map(axisSlider),
    call.operands.some(isLong) && element("label", "", whole, "whole arrays"));
  return Object.assign(bar, { id: "controls" });
}

function legend() {
  const stripes = (name) => `repeating-linear-gradient(135deg, var(--${name}) 0 1.5px, transparent 0 4px)`;
  const entry = (background, text) => {
    const swatch = element("i");
    swatch.style.background = background;
    return element("span", "", swatch, text);
  };
  const row = element("div", "row faint",
    entry("var(--now)", "this step"), entry("var(--path)", "other steps of this parallel point"),
    entry(stripes("padding"), "padding"), entry("var(--shared)", "output that parallel points share"),
    entry(stripes("gap"), "in no block"), entry("var(--finding)", "finding"),
    element("span", "", "Click a block, or press ← and →."));
  return Object.assign(row, { id: "legend" });
}

function findingCard(finding) {
  const button = (point) => point && steps.length &&
    Object.assign(element("button", "", `Show ${pointText(point)}`), { onclick: () => selectNearest(point) });
  return element("section", "card finding", element("pre", "", finding.report.trimEnd()),
    element("div", "", button(finding.point), button(finding.other_point)));
}

const section = (title, cards) => (cards.length ? [element("h2", "", title), element("div", "cards", ...cards)] : []);

document.title = `${call.kernel} - tandem view`;
document.body.prepend(
  heading(),
  ...(steps.length ? [controls(), element("div", "cards", ...call.operands.map(operandCard)), legend()] : []),
  ...section("Findings", findings.map(findingCard)),
  ...section("Transforms and memory banks", call.layouts.map(bankCard)));

if (steps.length) {
  const first = findings.find(({ point }) => point);
  if (first) selectNearest(first.point);
  else select(0);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => select(selection.step));
}
