// One card for each operand: its array, with the blocks that the grid touches.

// The different places of an operand's window, each with the steps that put it there.
function distinctBlocks(operand) {
  const blocks = new Map();
  operand.blockAt = new Map();
  for (const [step, ...start] of operand.windows) {
    const key = start.join();
    if (!blocks.has(key)) blocks.set(key, { start, steps: [], tasks: new Set() });
    const block = blocks.get(key);
    block.steps.push(step);
    block.tasks.add(taskOf[step]);
    operand.blockAt.set(step, block);
  }
  return [...blocks.values()];
}

// Cuts the array along every block's edges. A cell's owner is GAP, SHARED, or the one task that reaches it.
// Gives null where that would take too long.
const GAP = 0, SHARED = 1;
function coverage(operand) {
  const { shape, block, blocks } = operand;
  const span = (start, dim) => [start[dim], start[dim] + block[dim]].map((edge) => clamp(edge, 0, shape[dim]));
  const edges = shape.map((extent, dim) =>
    [...new Set([0, extent, ...blocks.flatMap(({ start }) => span(start, dim))])].sort((a, b) => a - b));
  const counts = edges.map((along) => along.length - 1);
  const places = edges.map((along) => new Map(along.map((edge, index) => [edge, index])));
  const cellsOf = ({ start }) => shape.map((_, dim) => span(start, dim).map((edge) => places[dim].get(edge)));
  const cellCount = (one) => product(cellsOf(one).map(([low, high]) => high - low));
  if (blocks.reduce((sum, one) => sum + cellCount(one), product(counts)) > 4e6) return null;

  const visit = (box, action, dim = 0, cell = 0, size = 1) => {
    if (dim === shape.length) return action(cell, size);
    for (let at = box[dim][0]; at < box[dim][1]; at++)
      visit(box, action, dim + 1, cell * counts[dim] + at, size * (edges[dim][at + 1] - edges[dim][at]));
  };
  const owners = new Array(product(counts)).fill(GAP);
  for (const one of blocks) {
    const owner = one.tasks.size > 1 ? SHARED : taskOf[one.steps[0]];
    visit(cellsOf(one), (cell) => (owners[cell] = owners[cell] === GAP || owners[cell] === owner ? owner : SHARED));
  }
  const totals = [0, 0];
  visit(counts.map((count) => [0, count]), (cell, size) => {
    if (owners[cell] === GAP || owners[cell] === SHARED) totals[owners[cell]] += size;
  });
  const ownerAt = (at) => owners[at.reduce((cell, index, dim) => cell * counts[dim] + index, 0)];
  return { edges, ownerAt, gaps: totals[GAP], shared: totals[SHARED] };
}

function operandTags(operand) {
  const { shape, block, blocks, cover } = operand;
  const hangs = ({ start }) => start.some((at, dim) => at < 0 || at + block[dim] > shape[dim]);
  const padded = blocks.filter(hangs).length;
  const found = findings.filter((finding) => finding.ref === operand.name).length;
  return element("div", "tags",
    tag("", counted(blocks.length, "block")),
    padded && tag("padding", `${padded} past the edge`),
    cover && operand.output && cover.shared && tag("shared", `${counted(cover.shared, "element")} shared`),
    cover && call.complete && cover.gaps && tag("gap", `${counted(cover.gaps, "element")} in no block`),
    !cover && tag("", "too many edges to count gaps and overlaps"),
    found && tag("bad", counted(found, "finding")));
}

const PLOT = { left: 38, top: 18, width: 278, height: 210, blocksInView: 40 };

// How one dimension maps to pixels. A long one shows only the blocks around the current one. -1 is no dimension.
function plotAxis(operand, dim, start) {
  if (dim < 0) return { dim, low: 0, high: 1, extent: 1, side: 1 };
  const extent = operand.shape[dim], side = operand.block[dim], most = PLOT.blocksInView * side;
  let low = operand.blocks.reduce((least, one) => Math.min(least, one.start[dim]), 0);
  let high = operand.blocks.reduce((greatest, one) => Math.max(greatest, one.start[dim] + side), Math.max(extent, 1));
  if (!selection.wholeArrays && side > 0 && high - low > 1.5 * most) {
    low = clamp(Math.floor(start[dim] / most) * most, low, high - most);
    high = low + most;
  }
  return { dim, low, high, extent, side };
}

class OperandPlot {
  constructor(operand) {
    this.operand = operand;
    this.canvas = element("canvas");
    this.caption = element("code");
    // Rows and columns: the last two of the dimensions that matter most.
    const interest = (dim) => (operand.shape[dim] > 1) + (operand.shape[dim] > operand.block[dim]);
    const best = range(operand.shape.length).sort((a, b) => interest(b) - interest(a) || b - a).slice(0, 2);
    this.dims = [-1, -1, ...best.sort((a, b) => a - b)].slice(-2);
    watchPointer(this.canvas, (x, y) => this.describe(x, y), (x, y) => this.click(x, y));
  }

  layOut() {
    const { operand } = this;
    this.current = operand.blockAt.get(selection.step);
    // The other dimensions are cut through the current block, or through its finding.
    const start = this.current ? this.current.start : operand.shape.map(() => 0);
    const found = this.findings().find(({ point }) => point && taskName(point) === taskOf[selection.step]);
    this.through = found ? found.in_array : start.map((at, dim) => clamp(at, 0, operand.shape[dim] - 1));
    const [rows, columns] = (this.axes = this.dims.map((dim) => plotAxis(operand, dim, start)));
    const tall = rows.high - rows.low, wide = columns.high - columns.low;
    const scale = Math.min(PLOT.height / tall, PLOT.width / wide);
    // To scale, unless that would leave the array or its blocks too thin to see.
    const pixels = (span, side, most) => clamp(Math.max(span * scale, 8 * span / (side || 1)), most / 2, most);
    Object.assign(rows, { origin: PLOT.top, pixels: rows.dim < 0 ? 44 : pixels(tall, rows.side, PLOT.height) });
    Object.assign(columns, { origin: PLOT.left, pixels: pixels(wide, columns.side, PLOT.width) });
  }

  findings() {
    const { name, shape } = this.operand;
    return findings.filter(({ ref, in_array }) => ref === name && in_array && in_array.length === shape.length);
  }

  pixel(axis, at) {
    return axis.origin + (clamp(at, axis.low, axis.high) - axis.low) * axis.pixels / (axis.high - axis.low);
  }

  // The [x, y, width, height] of rows top..bottom and columns left..right, at least `least` pixels each way.
  box([top, bottom], [left, right], least = 0) {
    const [rows, columns] = this.axes;
    if (bottom <= rows.low || top >= rows.high || right <= columns.low || left >= columns.high) return [0, 0, 0, 0];
    const [x, x2] = [left, right].map((at) => Math.round(this.pixel(columns, at)));
    const [y, y2] = [top, bottom].map((at) => Math.round(this.pixel(rows, at)));
    return [x, y, Math.max(x2 - x, least), Math.max(y2 - y, least)];
  }

  blockBox({ start }, least) {
    const [rows, columns] = this.axes.map(({ dim, side }) => (dim < 0 ? [0, 1] : [start[dim], start[dim] + side]));
    return this.box(rows, columns, least);
  }

  holds({ start }, index, ignored = []) {
    const { block } = this.operand;
    return start.every((at, dim) => ignored.includes(dim) || (at <= index[dim] && index[dim] < at + block[dim]));
  }

  paintCoverage(pen, gap) {
    const { cover, output } = this.operand, shared = colour("shared");
    const at = cover.edges.map((edges, dim) => edges.findIndex((edge) => edge > this.through[dim]) - 1);
    const [rowEdges, columnEdges] = this.dims.map((dim) => (dim < 0 ? [0, 1] : cover.edges[dim]));
    for (const row of range(rowEdges.length - 1)) {
      for (const column of range(columnEdges.length - 1)) {
        this.dims.forEach((dim, which) => dim >= 0 && (at[dim] = which ? column : row));
        const owner = cover.ownerAt(at);
        if (owner === GAP ? !call.complete : owner !== SHARED || !output) continue;
        pen.fillStyle = owner === GAP ? gap : shared;
        pen.fillRect(...this.box(rowEdges.slice(row, row + 2), columnEdges.slice(column, column + 2), 2));
      }
    }
  }

  paintBlocks(pen) {
    const [rows, columns] = this.axes, array = this.box([0, rows.extent], [0, columns.extent]);
    const blocks = this.operand.blocks.filter((one) => this.holds(one, this.through, this.dims));
    const fill = (some, style, least) => {
      pen.fillStyle = style;
      for (const one of some) pen.fillRect(...this.blockBox(one, least));
    };
    fill(blocks, hatch(pen, "padding"));
    pen.clearRect(...array);
    pen.save();
    pen.beginPath();
    pen.rect(...array);
    pen.clip();
    fill(blocks, colour(this.operand.output ? "output" : "input"));
    fill(blocks.filter(({ tasks }) => tasks.has(taskOf[selection.step])), colour("path"));
    fill(this.current ? [this.current] : [], colour("now"), 2);
    if (this.operand.cover) this.paintCoverage(pen, hatch(pen, "gap"));
    pen.restore();

    const outline = ([x, y, width, height], style, line) => {
      Object.assign(pen, { strokeStyle: style, lineWidth: line });
      if (width && height) pen.strokeRect(x + line / 2 % 1, y + line / 2 % 1, width, height);
    };
    const edge = colour("edge"), isWide = ({ side, pixels, low, high }) => side * pixels >= 4 * (high - low);
    if (this.axes.every(isWide)) for (const one of blocks) outline(this.blockBox(one), edge, 0.75);
    outline(array, colour("faint"), 1);
    if (this.current) outline(this.blockBox(this.current, 4), colour("now"), 2);
  }

  paintLabels(pen) {
    const [rows, columns] = this.axes;
    const ends = (axis) => (axis.dim < 0 ? [] : [Math.max(axis.low, 0), Math.min(axis.high, axis.extent)]);
    const short = (at) => (at < 1e5 ? String(at) : at.toExponential(1).replace("+", ""));
    pen.fillStyle = colour("faint");
    const label = (axis, text, at, last) => (last && at < axis.extent ? text + "…" : text);
    ends(columns).forEach((at, last) => {
      const x = Math.max(this.pixel(columns, at), PLOT.left + 36 * last);
      pen.textAlign = last ? "right" : "left";
      pen.fillText(label(columns, at, at, last), x, PLOT.top - 5);
    });
    pen.textAlign = "right";
    ends(rows).forEach((at, last) => {
      const y = last ? Math.max(this.pixel(rows, at), PLOT.top + 22) : this.pixel(rows, at) + 9;
      pen.fillText(label(rows, short(at), at, last), PLOT.left - 5, y, PLOT.left - 5);
    });
  }

  paintFindings(pen) {
    Object.assign(pen, { fillStyle: colour("finding"), strokeStyle: colour("card"), lineWidth: 2 });
    for (const { in_array: index } of this.findings()) {
      if (index.some((at, dim) => !this.dims.includes(dim) && at !== this.through[dim])) continue;
      const [y, x] = this.axes.map((axis) => this.pixel(axis, axis.dim < 0 ? 0.5 : index[axis.dim] + 0.5));
      pen.beginPath();
      pen.arc(x, y, 6, 0, 2 * Math.PI);
      pen.fill();
      pen.stroke();
    }
  }

  paint() {
    this.layOut();
    const pen = fresh(this.canvas, PLOT.left + PLOT.width + 6, PLOT.top + this.axes[0].pixels + 8);
    this.paintBlocks(pen);
    this.paintLabels(pen);
    this.paintFindings(pen);
    const { name, block } = this.operand;
    const slice = (at, dim) => (block[dim] === 1 ? at : `${at}:${at + block[dim]}`);
    this.caption.textContent = this.current ? name + list(this.current.start.map(slice)) : "";
  }

  // The element under the pointer, and the blocks that hold it.
  under(x, y) {
    const index = [...this.through];
    for (const [axis, place] of [[this.axes[0], y], [this.axes[1], x]]) {
      const along = (place - axis.origin) / axis.pixels;
      if (along < 0 || along >= 1) return null;
      if (axis.dim >= 0) index[axis.dim] = Math.floor(axis.low + along * (axis.high - axis.low));
    }
    return { index, blocks: this.operand.blocks.filter((one) => this.holds(one, index)) };
  }

  describe(x, y) {
    const hit = this.under(x, y);
    if (!hit) return "";
    const outside = hit.index.some((at, dim) => at < 0 || at >= this.operand.shape[dim]);
    const points = hit.blocks.flatMap((one) => one.steps);
    if (outside && !points.length) return "";
    const some = points.slice(0, 3).map((step) => pointText(steps[step])).join(" ");
    return `${this.operand.name}${list(hit.index)}${outside ? " is padding" : ""}\n` +
      (points.length ? `seen at ${some}${points.length > 3 ? ` and ${points.length - 3} more` : ""}` : "in no block");
  }

  // Prefers a step of the current task, and goes on to the next step at each click.
  click(x, y) {
    const all = (this.under(x, y) || { blocks: [] }).blocks.flatMap((one) => one.steps).sort((a, b) => a - b);
    const near = all.includes(selection.step)
      ? all.find((step) => step > selection.step)
      : all.find((step) => taskOf[step] === taskOf[selection.step]);
    if (all.length) select(near ?? all[0]);
  }

  dimensionMenus() {
    const menu = (label, which) => {
      const choice = element("select", "", ...this.operand.shape.map((_, dim) => new Option(`axis ${dim}`, dim)));
      selection.painters.push(() => (choice.value = this.dims[which]));
      choice.onchange = () => {
        if (this.dims[1 - which] === Number(choice.value)) this.dims.reverse();
        this.dims[which] = Number(choice.value);
        select(selection.step);
      };
      return element("label", "", label, choice);
    };
    return element("p", "row faint", menu("rows ", 0), menu("columns ", 1));
  }
}

function operandCard(operand) {
  operand.blocks = distinctBlocks(operand);
  operand.cover = coverage(operand);
  const plot = new OperandPlot(operand), role = operand.output ? "output" : "input";
  selection.painters.push(() => plot.paint());
  const card = element("section", "card operand",
    element("div", "title", element("h3", "", operand.name), tag(role, role)),
    element("p", "faint", `${operand.dtype}${list(operand.shape)} in blocks of ${list(operand.block)}`),
    operand.shape.length > 2 && plot.dimensionMenus(), plot.canvas, plot.caption, operandTags(operand));
  card.firstChild.title = operand.where;
  return card;
}
