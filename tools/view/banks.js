// One card for each block: where its transforms put its elements among 32 banks of 4 bytes.

const LINE = 128, WORD = 4, PIECE = 16, ROWS_AT_ONCE = 8;

// How many turns shared memory takes to read the first 16 bytes of each of 8 rows, as a tensor-core load does.
function turnsToRead(layout, offsetOf) {
  const banks = range(LINE / WORD).map(() => new Set());
  for (const row of range(Math.min(ROWS_AT_ONCE, layout.rows)))
    for (const column of range(Math.min(PIECE / layout.bytes, layout.columns)))
      for (let byte = 0; byte < layout.bytes; byte += WORD) {
        const offset = offsetOf(row, column) + byte;
        banks[Math.floor((offset % LINE) / WORD)].add(Math.floor(offset / WORD));
      }
  return Math.max(...banks.map((words) => words.size));
}

function conflictTag(label, turns) {
  return tag(turns > 1 ? "shared" : "good", `${label}: ${turns > 1 ? turns + "-way conflict" : "no conflict"}`);
}

function bankCard(layout) {
  const { rows, columns, bytes } = layout;
  const stored = (row, column) => layout.offsets[row * columns + column];
  const rowMajor = (row, column) => (row * layout.shape[layout.shape.length - 1] + column) * bytes;
  const cells = range(rows * columns).map((index) => {
    const row = Math.floor(index / columns), column = index % columns, offset = stored(row, column);
    return { row, column, offset, line: Math.floor(offset / LINE), byte: offset % LINE };
  });
  const lines = [...new Set(cells.map(({ line }) => line))].sort((a, b) => a - b).slice(0, Math.max(rows, 16));
  const width = 448, left = 38, top = 18, height = 10;
  const logicalBox = ({ row, column }) =>
    [left + column * width / columns, top + row * height, width / columns, height];
  const storedBox = ({ line, byte }) =>
    lines.includes(line) &&
    [left + byte * width / LINE, top + lines.indexOf(line) * height, bytes * width / LINE, height];

  const pictures = [
    { caption: "The block as the kernel sees it", boxOf: logicalBox, ends: ["column 0", columns - 1],
      labels: range(rows) },
    { caption: "The same elements in memory, 128 bytes a line", boxOf: storedBox, ends: ["bank 0", 31],
      labels: lines.map((line) => line * LINE) },
  ].map((picture) => ({ ...picture, canvas: element("canvas") }));

  // The hue follows a row's 16-byte pieces, so a swizzle shows as a shuffle of the stripes.
  const shade = ({ row, column }) =>
    `hsl(${(215 + 45 * Math.floor(column * bytes / PIECE)) % 360} 62% ${row % 2 ? 70 : 62}%)`;
  const paint = (chosen) => {
    for (const { canvas, boxOf, ends, labels } of pictures) {
      const pen = fresh(canvas, left + width + 4, top + labels.length * height + 4);
      for (const cell of cells) {
        const box = boxOf(cell);
        pen.fillStyle = shade(cell);
        if (box) pen.fillRect(Math.floor(box[0]), box[1], Math.ceil(box[2]), height - 1);
      }
      if (chosen && boxOf(chosen)) {
        Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 2 });
        pen.strokeRect(...boxOf(chosen));
      }
      pen.fillStyle = colour("faint");
      pen.fillText(ends[0], left, top - 5);
      pen.textAlign = "right";
      pen.fillText(ends[1], left + width, top - 5);
      labels.forEach((label, index) => index % 4 || pen.fillText(label, left - 5, top + index * height + 9));
    }
  };
  for (const { canvas, boxOf } of pictures) {
    watchPointer(canvas, (x, y) => {
      const inside = (box) => box && x >= box[0] && x < box[0] + box[2] && y >= box[1] && y < box[1] + box[3];
      const cell = cells.find((one) => inside(boxOf(one)));
      paint(cell);
      const index = cell && [...layout.shape.map(() => 0), cell.row, cell.column].slice(2);
      return cell && `${layout.name}${list(index)}\nbyte ${cell.offset}, bank ${Math.floor(cell.byte / WORD)}`;
    });
  }
  paint();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => paint());

  const corner = rows * columns < product(layout.shape) ? `; its first ${rows} × ${columns} are drawn` : "";
  return element("section", "card banks",
    element("div", "title", element("h3", "", layout.name), element("code", "", layout.transforms.join(" → ")),
      element("span", "faint", `${layout.dtype}${list(layout.shape)} stored as ${list(layout.stored)}${corner}`)),
    element("div", "pair", ...pictures.map(({ caption, canvas }) =>
      element("figure", "", element("figcaption", "", caption), canvas))),
    rows > 1 && element("div", "tags", element("span", "faint", "Reading 16 bytes from each of 8 rows at once: "),
      conflictTag("as stored", turnsToRead(layout, stored)),
      conflictTag("if row-major", turnsToRead(layout, rowMajor))));
}
