// The op matrix: one row for each operator, one cell for each dtype and device.
const GRID_PAGE = 30;
const failuresByCell = new Map();
for (const item of data.lists.flatMap((list) => list.groups.flatMap((group) => group.items))) {
  if (!item.cell) continue;
  if (!failuresByCell.has(item.cell)) failuresByCell.set(item.cell, []);
  failuresByCell.get(item.cell).push(item);
}

// Shows a cell's failures right below its row, or hides them again.
function toggleCell(button, operator, column) {
  const row = button.closest("tbody"), wasOpen = button.ariaExpanded === "true";
  row.querySelector(".opened")?.remove();
  for (const other of row.querySelectorAll("[aria-expanded]")) other.ariaExpanded = "false";
  if (wasOpen) return;
  button.ariaExpanded = "true";
  const items = drawItems(failuresByCell.get(`${operator} ${column}`) ?? []);
  const cell = element("td", "", element("div", "body", items));
  cell.colSpan = data.grid.columns.length + 1;
  row.append(element("tr", "opened", cell));
}

function drawCell(row, column) {
  const counts = row.cells[column], cell = element("td");
  if (!counts) return cell;
  cell.dataset.column = column;
  cell.title = `${counts.failed} failed, ${counts.passed} passed, ${counts.skipped} skipped`;
  if (!counts.failed) {
    cell.className = counts.passed ? "passed" : "unknown";
    cell.append(counts.passed ? `✓ ${counts.passed}` : "skipped");
    return cell;
  }
  const old = counts.failed - counts.blocking;
  const label = [counts.blocking && `${counts.blocking} ${data.grid.blocking}`, old > 0 && `${old} old`];
  const button = element("button", "", label.filter(Boolean).join(", "));
  button.ariaExpanded = "false";
  button.addEventListener("click", () => toggleCell(button, row.operator, column));
  cell.className = counts.blocking ? "failed" : "old";
  cell.append(button);
  return cell;
}

function drawRow(row) {
  const cells = data.grid.columns.map((column) => drawCell(row, column));
  return element("tbody", "", element("tr", "", element("th", "", marked(row.operator)), cells));
}

function drawGrid(rows) {
  const total = plural(data.grid.rows.length, "operator");
  const count = words.length ? `${number(rows.length)} of ${total}` : total;
  const headings = ["Operator", ...data.grid.columns].map((text) => element("th", "", text));
  const table = element("table", "grid operators", element("thead", "", element("tr", "", headings)));
  const more = paged(table, rows, drawRow, GRID_PAGE);
  const title = element("h2", "", "Op matrix ", element("span", "quiet count", count));
  const hint = element("p", "quiet", "Choose a cell with failures to see their values and tracebacks.");
  return element("section", "", title, hint, element("div", "wide", table), more);
}
