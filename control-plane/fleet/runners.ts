import type { Actor } from "../../proto/actor.js";
import { distinct } from "../../proto/distinct.js";
import type { RunnerView } from "../../proto/fleet.js";
import { clip } from "../../proto/text.js";
import type { Principal } from "../auth/principal.js";
import { revokeTokens } from "../auth/revoke.js";
import { HttpFailure } from "../errors.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Db } from "../prisma/database.js";
import type { Services } from "../services.js";
import { findJobs, type Found } from "./jobs.js";
import { markStopped } from "./presence.js";
import { SILENCE_SECONDS } from "./processes.js";

interface Process {
  runnerId: string;
  host: string | null;
  release: string | null;
  slots: number | null;
  platform: string | null;
  labels: string[];
  memoryMb: number | null;
  rest: string | null;
  stopped: boolean;
  seenAt: Date;
  live: boolean;
}

interface Account {
  id: string;
  name: string;
  drained: boolean;
  revoked: boolean;
  busy: number;
}

export type Runner = Omit<RunnerView, "jobs"> & { id: string };

export async function readRunners(db: Db): Promise<Runner[]> {
  const accounts = await db.$queryRaw<Account[]>`
    SELECT id, name, drained_at IS NOT NULL AS drained,
           NOT EXISTS (SELECT FROM token WHERE principal_id = principal.id AND revoked_at IS NULL
                       AND coalesce(expires_at > now(), true)) AS revoked,
           (SELECT count(*)::int FROM invocation WHERE state = 'leased' AND runner_id = principal.id) AS busy
    FROM principal WHERE kind = 'runner' ORDER BY name`;
  const processes = await db.$queryRaw<Process[]>`
    SELECT runner_id AS "runnerId", host, release, slots, platform, labels, memory_mb AS "memoryMb", rest,
           stopped, seen_at AS "seenAt",
           NOT stopped AND seen_at > now() - make_interval(secs => ${SILENCE_SECONDS}) AS live
    FROM runner_process ORDER BY seen_at DESC`;
  return accounts.map((account) => {
    const own = processes.filter(({ runnerId }) => runnerId === account.id);
    const live = own.filter((process) => process.live && !account.revoked);
    const shown = live.length > 0 ? live : own.slice(0, 1);
    const all = (key: "host" | "release" | "platform"): string | null =>
      distinct(shown.flatMap((process) => process[key] ?? []))
        .sort()
        .join(", ") || null;
    const total = (key: "slots" | "memoryMb"): number | null =>
      shown.some((process) => process[key] !== null)
        ? shown.reduce((sum, process) => sum + (process[key] ?? 0), 0)
        : null;
    const { id, name, drained, busy } = account;
    return {
      id,
      name,
      drained,
      busy,
      state: stateOf(account, own),
      processes: live.length,
      host: all("host"),
      release: all("release"),
      platform: all("platform"),
      labels: distinct(shown.flatMap(({ labels }) => labels)).sort(),
      memory_mb: total("memoryMb"),
      slots: total("slots"),
      last_seen_at: own[0]?.seenAt.toISOString() ?? null,
    };
  });
}

function stateOf({ revoked, drained, busy }: Account, processes: Process[]): string {
  if (revoked) return "revoked";
  if (drained) return busy > 0 ? "draining" : "drained";
  const rests = processes.flatMap(({ live, rest }) => (live ? [rest] : []));
  if (busy > 0 || rests.length > 0) return rests.includes(null) ? "online" : (rests[0] ?? "online");
  // An earlier release's runner is silent while it is idle.
  return processes.some(({ stopped, slots }) => !stopped && slots === null) ? "unknown" : "offline";
}

export async function listRunners(db: Db, caller: Principal): Promise<RunnerView[]> {
  const held: Found[] = [];
  for await (const found of findJobs(db, caller, "leased")) held.push(found);
  return (await readRunners(db)).map(({ id, ...runner }) => ({
    ...runner,
    jobs: held.flatMap(({ job, runnerId }) => (runnerId === id ? job : [])),
  }));
}

async function idOf(db: Db, name: string): Promise<string> {
  const row = await db.principal.findFirst({ where: { kind: "runner", name } });
  if (!row) throw new HttpFailure(404, `There is no runner ${clip(name, 100)}.\nNext: countersign admin runner list`);
  return row.id;
}

export async function setDrained({ db }: Services, name: string, drained: boolean, by: Actor): Promise<void> {
  const id = await idOf(db, name);
  await db.$transaction(async (tx) => {
    const { count } = await tx.principal.updateMany({
      where: { id, drainedAt: drained ? null : { not: null } },
      data: { drainedAt: drained ? new Date() : null },
    });
    const type = drained ? "runner_drained" : "runner_resumed";
    if (count > 0) await appendToLedger(tx, null, [{ type, data: { runner: name, by } }]);
  });
}

export async function revokeRunner(services: Services, name: string, by: Actor): Promise<void> {
  const { db, bus, ownTokens } = services;
  const id = await idOf(db, name);
  if ((await db.token.count({ where: { principalId: id, sha256: { in: [...ownTokens] } } })) > 0) {
    throw new HttpFailure(
      400,
      `The runner ${name} is part of this server, and cannot be revoked.\nNext: countersign admin runner drain ${name}`,
    );
  }
  await revokeTokens(
    services,
    { principalId: id },
    { type: "runner_revoked", data: { runner: name, by } },
    async (tx) => {
      // So that a new token is all that it takes to bring it back.
      await tx.principal.update({ where: { id }, data: { drainedAt: null } });
      await markStopped(tx, id);
    },
  );
  for (const { instance } of await db.runnerProcess.findMany({ where: { runnerId: id } })) {
    bus.signal("revoked", instance);
  }
}
