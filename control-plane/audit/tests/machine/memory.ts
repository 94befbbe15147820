import type { Scope, Value } from "../values.js";

/** Makes the changes to variables and objects, in such a way that they can be taken back. */
export class Memory {
  private readonly undo: (() => void)[] = [];

  set(scope: Scope, name: string, value: Value): void {
    const old = scope.names.get(name);
    this.undo.push(() => (old ? scope.names.set(name, old) : scope.names.delete(name)));
    scope.names.set(name, value);
  }

  /** What a changed object holds is no longer known. */
  change(value: Value, newId: number): void {
    const { id, items, fields } = value;
    this.undo.push(() => Object.assign(value, { id, items, fields }));
    Object.assign(value, { id: newId, items: undefined, fields: undefined });
  }

  /** Puts back whatever `run` changes. */
  undoing<T>(run: () => T): T {
    const start = this.undo.length;
    const result = run();
    for (const step of this.undo.splice(start).reverse()) step();
    return result;
  }
}
