import type { Term } from "../syntax/term.js";
import type { Machine } from "./machine/machine.js";
import { stringOf, VOID, type Scope, type Value, type Values } from "./values.js";

// The rows that a mark gives a test: pytest's `parametrize`, Rust's `case` and JUnit's sources.

/** Cells by their parameter's name, or by its position. */
export type Row = Map<string, Value>;

const MAX_NAMES = 50;
const POSITIONS = Array.from({ length: 12 }, (_, index) => String(index));

/** `name` is the last part of the mark's. */
export function rowsOf(machine: Machine, name: string, mark: Term, scope: Scope): Row[] {
  const { values, recorder } = machine;
  const args = mark.parts.slice(1).map((arg) => machine.evaluate(arg, scope));
  const [first = VOID, second = VOID] = args.map((arg) => arg.pair?.[1] ?? arg);
  const label = (rows: Value[], keys: string[]): Row[] => {
    recorder.spend(rows.length * (1 + keys.length / 10));
    const cell = (row: Value, index: number): Value =>
      keys.length === 1 ? row : (row.items?.[index] ?? values.of(`cell ${String(index)}`, [row]));
    return rows.map((row) => new Map(keys.map((key, index) => [key, cell(row, index)])));
  };

  if (name === "parametrize") {
    const keys =
      first.items?.map((key) => stringOf(key) ?? "") ?? (stringOf(first) ?? "").split(",").map((key) => key.trim());
    return label(second.items ?? [values.of("rows", [second])], keys.slice(0, MAX_NAMES));
  }
  if (name === "CsvSource") return label(csvRows(values, first), POSITIONS);
  if (!name.endsWith("Source")) return label([values.list(args)], POSITIONS);
  const factory = name === "MethodSource" ? scope.get(stringOf(first) ?? "") : undefined;
  const table = factory?.closure ? machine.apply(factory, []) : first;
  return label(table.items ?? [table], POSITIONS);
}

/** The table is a list of lines, or one block of text. */
function csvRows(values: Values, table: Value): Value[] {
  const lines = stringOf(table)
    ?.split("\n")
    .filter((line) => line.trim() !== "");
  return (table.items ?? lines?.map((line) => values.literal(`"${line}`)) ?? [table]).map((row) => {
    const cells = stringOf(row)?.split(",");
    return cells ? values.list(cells.map((cell) => values.literal(asLiteral(cell.trim())))) : row;
  });
}

function asLiteral(cell: string): string {
  if (/^(true|false)$/.test(cell)) return cell;
  return /^-?\d/.test(cell) && !Number.isNaN(Number(cell)) ? String(Number(cell)) : `"${cell}`;
}
