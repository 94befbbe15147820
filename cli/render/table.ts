import { visible } from "../../proto/text.js";

/** Columns that line up. The first row is the heading. */
export function renderTable(cells: string[][]): string {
  const rows = cells.map((row) => row.map((cell) => visible(cell).replace(/\s/g, " ")));
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}
