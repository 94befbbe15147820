import type { Budget } from "../../limits.js";
import { folderOf, resolve, type Language } from "../../paths.js";
import { VOID, type Scope, type Value, type Values } from "../values.js";

/** What the files on one side of a patch share. */
export interface Side {
  values: Values;
  budget: Budget;
  /** Names, and modules after a slash, that only this side's source has. They are interchangeable, as after a rename. */
  renamed: Set<string>;
  /** What the changed test files declare, for the others to use. */
  shared: Map<string, Value>;
}

const MAX_CHAIN = 12;

/** What a name, an import or a member stands for in one test file. */
export class Names {
  private readonly values: Values;

  constructor(
    private readonly side: Side,
    private readonly path: string,
    private readonly language: Language,
  ) {
    this.values = side.values;
  }

  global(name: string): Value {
    return { id: this.values.id(`name ${this.spelt(name)}`), chain: { names: [name], args: [], global: true } };
  }

  lookUp(name: string, scope: Scope): Value {
    const bare = name.replace("self.", "");
    const found = scope.get(name) ?? (this.language === "python" ? undefined : scope.get(bare));
    // Go's files share a package, and Rust's and Java's imports are not followed.
    const imported = this.language === "javascript" ? undefined : this.side.shared.get(bare);
    return found ?? imported ?? this.global(bare);
  }

  module(name: string): Value {
    const relative = this.language === "javascript" && name.startsWith(".");
    const origin = relative
      ? `./${resolve(folderOf(this.path), name).replace(/(\/index)?(\.[cm]?[jt]sx?)?$/, "")}`
      : name.replace(/^node:/, "");
    const id = origin
      .split(/[./]/)
      .filter(Boolean)
      .reduce(
        (outer, step) => this.values.of(`.${this.side.renamed.has(`/${step}`) ? "renamed" : step}`, [outer]),
        VOID,
      ).id;
    const short = this.language === "go" ? origin.slice(origin.lastIndexOf("/") + 1) : origin;
    return { id, chain: { names: [short], args: [], origin, global: true } };
  }

  member(object: Value, name: string): Value {
    const { chain } = object;
    const known = object.fields?.get(name) ?? (/^\d+$/.test(name) ? object.items?.[Number(name)] : undefined);
    if (known) return known;
    const helper =
      chain?.global && this.side.shared.get(`${(chain.names.at(-1) ?? "").split(/[./]/).at(-1) ?? ""}.${name}`);
    if (helper) return helper;
    const id = this.values.id(`.${this.spelt(name)}`, [object]);
    if (object.items && /^(forEach|map|items|entries|iter|into_iter|stream|copied|cloned)$/.test(name)) {
      return { id, op: { name, operands: [object] } };
    }
    if (object.fields && object.fields.size === object.items?.length && this.language !== "python") {
      return { ...this.values.literal("undefined"), op: { name, operands: [object] }, id };
    }
    const names = [...(chain?.names.slice(1 - MAX_CHAIN) ?? [""]), name];
    return {
      id,
      chain: {
        names,
        args: chain?.args ?? [],
        calls: chain?.calls,
        origin: chain?.origin,
        global: chain?.global ?? false,
      },
    };
  }

  spelt(name: string): string {
    return this.side.renamed.has(name) || this.side.renamed.has(`/${name}`) ? "renamed" : name;
  }
}
