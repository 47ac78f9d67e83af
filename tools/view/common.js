// What every part of the page uses. The call's text reaches the page only through textContent.
"use strict";

const call = JSON.parse(document.getElementById("call").textContent);
const findings = call.report ? call.report.findings : [];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const tag = (kind, text) => element("span", "tag " + kind, text);
const list = (numbers) => `[${numbers.join(", ")}]`;
const pointText = (point) => `(${point.map((at) => (at < 0 ? "*" : at)).join(", ")})`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const range = (count) => Array.from({ length: count }, (_, index) => index);
const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue("--" + name);

// Clears a canvas and gives it a size in CSS pixels.
function fresh(canvas, width, height) {
  const ratio = window.devicePixelRatio || 1;
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  canvas.style.width = width + "px";
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = "11px system-ui, sans-serif";
  return pen;
}

function hatch(pen, name) {
  const tile = document.createElement("canvas");
  tile.width = tile.height = 6;
  const ink = tile.getContext("2d");
  ink.fillStyle = colour(name);
  for (const x of range(6)) for (const y of range(6)) if ((x + y) % 6 < 2) ink.fillRect(x, y, 1, 1);
  return pen.createPattern(tile, "repeat");
}

// `describe(x, y)` gives the text to show at that place of the canvas, if any.
function watchPointer(canvas, describe, click) {
  const tip = document.getElementById("tip");
  const place = (event) => {
    const scale = parseFloat(canvas.style.width) / canvas.clientWidth;
    return [event.offsetX * scale, event.offsetY * scale];
  };
  canvas.onmousemove = (event) => {
    const text = describe(...place(event));
    tip.textContent = text || "";
    tip.style.display = text ? "block" : "none";
    tip.style.left = Math.min(event.clientX + 14, window.innerWidth - tip.offsetWidth - 8) + "px";
    tip.style.top = event.clientY + 16 + "px";
  };
  canvas.onmouseleave = () => {
    tip.style.display = "none";
    describe(-1, -1);
  };
  if (click) canvas.onclick = (event) => click(...place(event));
}

// A step is one run of the kernel's body. A task is one parallel point, with all its sequential steps.
const steps = call.steps;
const parallelAxes = range(call.axes.length).filter((axis) => call.axes[axis] === "parallel");
const taskName = (point) => list(parallelAxes.map((axis) => point[axis]));
const taskOf = steps.map(taskName);
const extents = call.axes.map((_, axis) => steps.reduce((most, point) => Math.max(most, point[axis] + 1), 0));

const selection = { step: 0, wholeArrays: false, painters: [] };

function select(step) {
  selection.step = step;
  for (const paint of selection.painters) paint();
}

// Sequential extents may differ from one task to the next, so the very point may not exist.
function selectNearest(point) {
  const weight = (axis) => (call.axes[axis] === "parallel" ? 1e9 : 1);
  const distance = (other) => other.reduce((sum, index, axis) => sum + weight(axis) * Math.abs(index - point[axis]), 0);
  const distances = steps.map(distance);
  select(distances.reduce((best, value, step) => (value < distances[best] ? step : best), 0));
}
