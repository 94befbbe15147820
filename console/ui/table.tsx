import type { ComponentChildren, VNode } from "preact";

export type Column<Row> = [title: string, cell: (row: Row) => ComponentChildren, kind?: "number" | "wide"];

export function Table<Row>({ label, rows, columns }: { label: string; rows: Row[]; columns: Column<Row>[] }): VNode {
  return (
    <div class="table" role="group" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {columns.map(([title, , kind]) => (
              <th class={kind}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr>
              {columns.map(([title, cell, kind]) => (
                <td class={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Meter({ share, tone = "accent" }: { share: number; tone?: string }): VNode {
  return (
    <span class={`meter ${tone}`} aria-hidden="true">
      <i style={{ width: `${String(Math.min(1, share) * 100)}%` }} />
    </span>
  );
}
