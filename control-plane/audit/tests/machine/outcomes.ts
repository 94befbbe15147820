import { part, type Term } from "../../syntax/term.js";
import { VOID, type Scope, type Value } from "../values.js";
import { claimOf, claimThat, isAssertion, isHandle } from "./assertions.js";
import { splitFluent } from "./fluent.js";
import type { Machine } from "./machine.js";
import { FAILS, HOUSEKEEPING, NOISE, SKIPS } from "./vocabulary.js";

type Use = "statement" | "returned" | "value";

/** Evaluates a whole expression, and records what it amounts to: a failure, an assertion, an effect, or only a value. */
export function settle(machine: Machine, written: Term, scope: Scope, use: Use): Value {
  const { values, recorder, language } = machine;
  const value = machine.evaluate(written, scope);
  const awaited = written.kind === "op" && written.text === "await";
  const term = awaited ? part(written, 0) : written;
  if (term.kind !== "call" && term.kind !== "member") return value;
  const dropped = use === "statement" && !awaited;
  const unawaited = recorder.guard("test_weakened", "does not await part of", term);
  if (dropped && machine.lastAsync?.term === term) {
    const checks = recorder.checks.slice(machine.lastAsync.from);
    recorder.spend(checks.length);
    for (const check of checks) check.guards.push(unawaited);
  }
  const { chain } = value;
  const name = chain?.names.join(".") ?? "";
  if (value === VOID || NOISE.test(name)) return VOID;
  if (term.kind === "call" && FAILS.test(name.replace(/^org\.[\w.]*\./, ""))) return fail(machine, term);

  const asserts = chain && isAssertion(chain, language) && !SKIPS.test(name) && !machine.affected.has(value);
  if (asserts && (use !== "value" || (term.kind === "call" && /(^|\.)(assert|expect\.)/.test(name)))) {
    const guards = recorder.guards();
    if (dropped && /\b(rejects|resolves|doesNotReject|throwsAsync|eventually)\b/.test(name)) guards.push(unawaited);
    if (term.kind === "member") guards.push(recorder.guard("test_weakened", "does not call an assertion of", term));
    const links = splitFluent(chain);
    recorder.spend((links.length - 1) * guards.length);
    for (const link of links) recorder.record(claimOf(values, link, language), term, [...guards]);
    return use === "statement" ? VOID : { id: value.id };
  }
  if (term.kind === "call" && (use === "statement" || (use === "returned" && machine.frame.discards))) {
    affect(machine, term, value, scope);
  }
  return value;
}

/** Failing in a branch asserts that its condition is false. */
export function fail({ values, recorder, branch }: Machine, term: Term): Value {
  const guards = recorder.guards().filter((guard) => guard !== branch?.guard);
  const condition = branch ? values.not(branch.test) : values.of("unreached");
  recorder.record({ ...claimThat(values, condition), strictness: "strict" }, term, guards);
  if (branch) branch.failed = true;
  return VOID;
}

/** A call made for its effect may change its receiver, its arguments, or anything outside the test. */
export function affect(machine: Machine, term: Term, call: Value, scope: Scope): void {
  const { values, recorder, affected } = machine;
  if (!call.chain || affected.has(call) || SKIPS.test(call.chain.names.join("."))) return;
  affected.add(call);
  const [receiver, ...args] = term.parts.map((each, index) =>
    index === 0 || each.kind === "name" ? scope.ownerOf(each) : undefined,
  );
  if (!isMutable(receiver)) {
    const history = values.id("then", [call, { id: recorder.effects?.head.history ?? 0 }]);
    const steers = call.chain.args.length > 0 && !HOUSEKEEPING.test(call.chain.names.join("."));
    recorder.effects = { head: { call: call.id, history, steers }, tail: recorder.effects };
  }
  for (const value of [receiver, ...args]) if (isMutable(value)) machine.mutate(value, call);
}

function isMutable(value: Value | undefined): value is Value {
  if (!value) return false;
  return value !== VOID && value.literal === undefined && !value.closure && !value.chain?.global && !isHandle(value);
}
