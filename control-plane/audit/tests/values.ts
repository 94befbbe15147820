import { part, type Term } from "../syntax/term.js";

/** What an expression stands for, without running it. Two values with one id were computed in the same way. */
export interface Value {
  id: number;
  literal?: string;
  items?: Value[];
  fields?: Map<string, Value>;
  pair?: [Value, Value];
  closure?: { term: Term; scope: Scope };
  /** For a class. */
  declaration?: Term;
  op?: { name: string; operands: Value[] };
  chain?: Chain;
}

/** How a value was reached: `expect(a).not.toBe(b)` has three names and two arguments. */
export interface Chain {
  names: string[];
  args: Value[];
  /** The same arguments, call by call. Only Java needs them. */
  calls?: { name: string; args: Value[] }[];
  /** The module that it starts from. */
  origin?: string;
  /** Whether it names something outside the test, such as an import, and not the result of a call. */
  global: boolean;
}

export class Scope {
  readonly names = new Map<string, Value>();
  readonly root: Scope;

  constructor(readonly parent?: Scope) {
    this.root = parent?.root ?? this;
  }

  holder(name: string): Scope | undefined {
    return this.names.has(name) ? this : this.parent?.holder(name);
  }

  get(name: string): Value | undefined {
    return this.holder(name)?.names.get(name);
  }

  /** The variable that a term such as `a.b[0].c()` starts from. */
  ownerOf(term: Term): Value | undefined {
    if (term.kind === "name") return this.get(term.text) ?? this.get(term.text.replace("self.", ""));
    return term.parts.length > 0 ? this.ownerOf(part(term, 0)) : undefined;
  }
}

export const VOID: Value = { id: 0 };

const FALSY = new Set(["false", "null", "undefined", "0", '"']);

/** Whether a condition holds, if that is plain without running it. */
export const truthOf = ({ literal }: Value): boolean | undefined =>
  literal === undefined ? undefined : !FALSY.has(literal);
export const stringOf = (value: Value | undefined): string | undefined =>
  value?.literal?.startsWith('"') ? value.literal.slice(1) : undefined;

/** Numbers values. Both sides of a patch share one, so their ids compare. */
export class Values {
  private readonly ids = new Map<string, number>();

  id(label: string, parts: { id: number }[] = []): number {
    const key = `${parts.map(({ id }) => id).join()} ${label}`;
    const id = this.ids.get(key) ?? this.ids.size + 1;
    this.ids.set(key, id);
    return id;
  }

  of(label: string, parts: { id: number }[] = []): Value {
    return { id: this.id(label, parts) };
  }

  literal(literal: string): Value {
    return { id: this.id(`literal ${literal}`), literal };
  }

  list(items: Value[], type = ""): Value {
    const fields = new Map(items.flatMap(({ pair }) => (pair ? [[stringOf(pair[0]) ?? "", pair[1]] as const] : [])));
    if (fields.size === 0) return { id: this.id(`list ${type}`, items), items };
    const ordered = items.every(({ pair }) => pair) ? items.toSorted((a, b) => a.id - b.id) : items;
    return { id: this.id(`list ${type}`, ordered), items, fields };
  }

  /** Simplified, so that `!(a != b)` and `b == a` are one value, and a row's own flags decide its branches. */
  op(name: string, operands: Value[]): Value {
    const [left = VOID, right = VOID] = operands;
    const constant = (holds: boolean): Value => this.literal(String(holds));
    if (name === "!=" && operands.length === 2) return this.not(this.op("==", operands));
    if (name === ">" || name === ">=") return this.op(name.replace(">", "<"), operands.toReversed());
    if (name === "!") {
      if (left.op?.name === "!") return left.op.operands[0] ?? VOID;
      if (left.literal !== undefined) return constant(!truthOf(left));
    }
    if ((name === "&&" || name === "||") && left.literal !== undefined) {
      return truthOf(left) === (name === "&&") ? right : left;
    }
    if (name === "==" && operands.length === 2) {
      if (left.literal !== undefined && right.literal !== undefined) {
        const absent = left.literal === "undefined" || right.literal === "undefined";
        return constant(absent ? truthOf(left) === truthOf(right) : left.id === right.id);
      }
      if (left.op && (right.literal === "false" || right.literal === "undefined")) return this.not(left);
      return {
        id: this.id(
          name,
          operands.toSorted((a, b) => a.id - b.id),
        ),
        op: { name, operands },
      };
    }
    return { id: this.id(`op ${name}`, operands), op: { name, operands } };
  }

  not(value: Value): Value {
    return this.op("!", [value]);
  }
}
