import type { Term } from "../syntax/term.js";
import type { Machine } from "./machine/machine.js";
import type { Guard, Plan } from "./trace.js";
import { stringOf, truthOf, type Chain, type Value } from "./values.js";

// JavaScript's tests, which are registered by calls: describe, it, test and their hooks.

interface Group {
  guards: Guard[];
  before: Value[];
  after: Value[];
}

const GROUP = /^[xf]?(describe|suite|context)$/;
const TEST = /^([xf]?(it|test|specify)|ava|tape|tap)$/;
const HOOK = /^(before|after)(Each|All)?$/;
const SKIP = /^(x[a-z]+|skip|skipIf|runIf|todo|fails|failing|fail|fixme|expectFailure)$/;
const FOCUS = /^(f(it|describe|test)|only)$/;
const MAX_NESTING = 50;

/** Makes the machine add to `plans` each test that it comes across, and to `focused` each line that focuses one. */
export function registerTests(machine: Machine, plans: Plan[], focused: number[]): void {
  const { values, recorder } = machine;
  let groups: Group[] = [{ guards: [], before: [], after: [] }];

  machine.framework = ({ names, origin, args: tables }: Chain, args: Value[], term: Term): boolean => {
    const word = names.slice(0, 3).findLast((name) => GROUP.test(name) || TEST.test(name) || HOOK.test(name));
    const body = args.findLast(({ closure }) => closure);
    const name = stringOf(args[0]);
    const called = word !== undefined && (names[0] === word || origin !== undefined) && groups.length < MAX_NESTING;
    if (!called || !body) return called && name !== undefined && /^(todo|skip)$/.test(names.at(-1) ?? "");
    if (HOOK.test(word)) {
      groups.at(-1)?.[word.startsWith("before") ? "before" : "after"].push(body);
      return true;
    }

    const options = args.flatMap(({ fields }) => [...(fields ?? [])].filter(([, value]) => truthOf(value) !== false));
    const flags = [
      ...names.map((flag) => [flag, flag.endsWith("If") ? values.list(tables) : values.literal("true")] as const),
      ...options,
    ];
    recorder.spend(args.reduce((sum, { fields }) => sum + (fields?.size ?? 0), 0));
    if (flags.some(([flag]) => FOCUS.test(flag))) focused.push(term.line);
    const guards = flags
      .filter(([flag]) => SKIP.test(flag))
      .map(([, why]): Guard => ({
        ...recorder.guard("test_skipped", "skips", term, [why]),
        unconditional: why.literal !== undefined,
      }));
    if (origin?.startsWith(".")) {
      guards.push(recorder.guard("test_undiscovered", "hands to another runner", term));
    }

    const table = names.includes("each") || names.includes("for") ? tables.at(-1) : undefined;
    const spread = (row: Value): Value[] => (names.includes("each") && !row.fields && row.items) || [row];
    const rows = table?.items?.map(spread) ?? [
      table && machine.unknowns(body).map((each) => values.of("row", [table, each])),
    ];
    recorder.spend(rows.length);
    const outer = groups;
    for (const row of rows) {
      if (GROUP.test(word)) {
        groups = [...outer, { guards, before: [], after: [] }];
        machine.apply(body, row ?? [], true);
        groups = outer;
        continue;
      }
      const handle = machine.names.global("t");
      const run = (): Value => {
        for (const hook of outer.flatMap(({ before }) => before)) machine.apply(hook, [handle], true);
        const result = machine.apply(body, row ?? [handle], true);
        for (const hook of outer.flatMap(({ after }) => after)) machine.apply(hook, [handle], true);
        return result;
      };
      const all = [...recorder.guards(), ...outer.flatMap((group) => group.guards), ...guards];
      plans.push({ role: "test", name: name ?? "", line: term.line, guards: all, run });
    }
    return true;
  };
}
