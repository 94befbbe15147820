import { distinct } from "../proto/distinct.js";
import { describeOnSnapshot, isHidden, type Gate, type GateRecord } from "../proto/gate.js";
import type { InvocationResult, LostTest, VerifierManifest } from "../proto/invocation.js";
import { messageOf } from "../proto/status.js";
import { clip, count, listSome } from "../proto/text.js";
import type { Environments } from "./environments/environments.js";
import { openSandbox, type Host, type Use } from "./host.js";
import { compare, failuresIn, type Loss } from "./junit/compare.js";
import { Stop } from "./sandbox/sandbox.js";
import { startServices } from "./services.js";
import { tryGates, verify, type GateRun } from "./verify.js";

const MAX_LOST_TESTS = 50;
const UNNAMED = { name: "its name is hidden", file: "(a gate)", line: null };

/** Gates that share a sandbox. Hidden ones get their own, since the others run a worker's code and report to it. */
interface Stage {
  hidden: boolean;
  gates: Gate[];
}

/** One verifier invocation: the gates on the delta, and whatever has to be tried on the snapshot to explain them. */
export class Verifier {
  constructor(
    private readonly host: Host,
    private readonly use: Use<VerifierManifest>,
    private readonly environments: Environments,
  ) {}

  async run(image: string): Promise<Pick<InvocationResult, "gates" | "lost_tests">> {
    const { manifest, lease } = this.use;
    const stages = [false, true]
      .map((hidden) => ({ hidden, gates: manifest.gates.filter((gate) => isHidden(gate) === hidden) }))
      .filter(({ gates }) => gates.length > 0);
    const gates: GateRecord[] = [];
    const green = new Map<Stage, GateRun[]>();
    for (const stage of stages) {
      const ran = await this.onDelta(stage, image);
      const records = Array.isArray(ran) ? ran.map(({ record }) => record) : [ran];
      gates.push(...records);
      const red = records.find(({ outcome }) => outcome !== "passed");
      if (red) {
        this.host.onFailure?.();
        const known = manifest.on_snapshot?.gate === gates.length - 1 ? manifest.on_snapshot.outcome : undefined;
        red.on_snapshot = known ?? (await this.outcomeOnSnapshot(stage, records.length));
        lease.log.add("note", describeOnSnapshot(red).trim());
        return { gates };
      }
      if (Array.isArray(ran)) green.set(stage, ran);
    }
    const lost: LostTest[] = [];
    for (const [stage, runs] of green) lost.push(...(await this.lostTests(stage, runs)));
    return { gates, lost_tests: lost.length > 0 ? lost : undefined };
  }

  /** A record alone is that of a gate that could not start. */
  private async onDelta({ hidden, gates }: Stage, image: string): Promise<GateRun[] | GateRecord> {
    const { manifest, lease } = this.use;
    if (hidden) lease.log.add("note", "The hidden gates run in a sandbox of their own.");
    const workspace = await openSandbox(this.host, this.use, image, { of: "tree", hidden });
    try {
      await startServices(workspace.sandbox, manifest, lease.log);
      const runs = await lease.timeline.time("gates", verify(workspace, manifest, gates, lease.log));
      // A red gate may still be running.
      void workspace.sandbox.destroy({ done: runs.every(({ record }) => record.outcome === "passed") });
      return runs;
    } catch (error) {
      const [first] = gates;
      if (!hidden || !first || !(error instanceof Stop) || error.outcome !== "service_failed") throw error;
      // A worker is told why a service failed, and this one could read the hidden files.
      const detail = "a service did not start";
      return { ...first, outcome: "failed", detail, exit_code: null, duration_ms: 0, output: error.message };
    } finally {
      void workspace.sandbox.destroy();
    }
  }

  /** Runs the stage's first few gates. */
  private async onSnapshot({ hidden, gates }: Stage, few: number): Promise<GateRun[]> {
    const { manifest } = this.use;
    const image = await this.environments.ensure(manifest.environment?.update);
    const workspace = await openSandbox(this.host, this.use, image, { of: "snapshot", hidden });
    try {
      await startServices(workspace.sandbox, manifest);
      return await tryGates(workspace, manifest, gates.slice(0, few));
    } finally {
      void workspace.sandbox.destroy();
    }
  }

  private async outcomeOnSnapshot(stage: Stage, few: number): Promise<GateRecord["outcome"] | undefined> {
    this.use.lease.log.add("note", "Trying that gate on the untouched snapshot.");
    // The verdict on the delta stands without it.
    return (await this.onSnapshot(stage, few).catch(() => [])).at(-1)?.record.outcome;
  }

  /** What a finding cannot say is written into the gate's record. */
  private async lostTests(stage: Stage, runs: GateRun[]): Promise<LostTest[]> {
    const { manifest, lease } = this.use;
    const { reporters } = this.host;
    const { repository } = manifest.snapshot;
    const expected = runs.filter((run) => reporters.expects(repository, run));
    const few = runs.findLastIndex((run) => expected.includes(run)) + 1;
    if (few === 0) return [];
    lease.log.add("note", "Running the gates on the untouched snapshot, to compare their JUnit reports.");
    let unrun: string | undefined;
    const before = await this.onSnapshot(stage, few).catch((error: unknown) => {
      // Trying again may help.
      if (!(error instanceof Stop) || error.outcome === "sandbox_lost") throw error;
      unrun = `the gates did not run: ${messageOf(error)}`;
      return [];
    });

    return runs.flatMap((run, gate) => {
      const { record, reports } = run;
      const base = before[gate];
      if (base) reporters.learn(repository, base);
      const losses = [...compare(base?.reports.tests ?? [], reports.tests), ...failuresIn(reports.tests)];
      const timedOut = base?.record.outcome === "timeout" ? "it timed out" : undefined;
      const problem = base ? (base.reports.problem() ?? timedOut) : expected.includes(run) ? unrun : undefined;
      if (problem !== undefined) record.detail = uncompared(problem);
      const names = stage.hidden && listSome(losses.map(({ name, now }) => `${name} (${now})`));
      if (names) record.detail = clip(`some of its tests are lost or red: ${names}`, 2000);
      // Findings go to the reviewer and the worker, and a hidden gate's record to neither.
      const told = stage.hidden ? distinct(losses.map(({ now }) => ({ ...UNNAMED, now }))) : capped(losses);
      const whole: Loss[] = problem === undefined ? [] : [{ ...UNNAMED, now: "uncompared" }];
      return [...told, ...whole].map((loss) => ({ gate, ...loss }));
    });
  }
}

function uncompared(cause: string): string {
  return clip(`its tests could not all be compared with the snapshot's, where ${cause}`, 500);
}

function capped(losses: Loss[]): Loss[] {
  const last = losses[MAX_LOST_TESTS - 1];
  if (!last || losses.length === MAX_LOST_TESTS) return losses;
  const name = `${last.name}, and ${count(losses.length - MAX_LOST_TESTS, "more test")}`;
  return [...losses.slice(0, MAX_LOST_TESTS - 1), { ...last, name }];
}
