// Each fault strikes, lasts until `meanwhile` settles, and is then put right as an operator or a supervisor would.
import { connect } from "nats";
import { WORK_STREAM } from "../../../proto/bus/nats.js";
import type { Fleet, Member } from "./fleet.js";
import type { Link } from "./link.js";
import type { Part } from "./part.js";
import type { Random } from "./random.js";

type Meanwhile = () => Promise<unknown>;

async function during(meanwhile: Meanwhile, mend: () => unknown) {
  try {
    await meanwhile();
  } finally {
    await mend();
  }
}

export async function stop(fleet: Fleet, parts: Part[], signal: string, meanwhile: Meanwhile) {
  await Promise.all(parts.map((part) => part.stop(signal)));
  await during(meanwhile, () => fleet.revive());
}

export async function pause(parts: Part[], meanwhile: Meanwhile) {
  for (const part of parts) part.signal("SIGSTOP");
  await during(meanwhile, () => parts.forEach((part) => part.signal("SIGCONT")));
}

/** With `reset`, the connections do not survive it. */
export async function partition(links: Link[], { reset }: { reset: boolean }, meanwhile: Meanwhile) {
  const mends = links.map((link) => link.cut());
  await during(meanwhile, () => {
    if (reset) for (const link of links) link.reset();
    for (const mend of mends) mend();
  });
}

export async function deliverTwice(fleet: Fleet, random: Random, meanwhile: Meanwhile) {
  const links = fleet.members.map(({ links }) => links.nats);
  for (const link of links) link.echo = () => random.pick([0, 0, 20, 500]);
  await during(meanwhile, () => links.forEach((link) => (link.echo = undefined)));
}

/** Returns how many announcements it held. */
export async function deleteStream({ natsPort }: Fleet) {
  const nats = await connect({ servers: `127.0.0.1:${natsPort}` });
  try {
    const { streams } = await nats.jetstreamManager({ timeout: 60_000 });
    // Nothing has been announced since it was last deleted.
    if (!(await streams.names().next()).includes(WORK_STREAM)) return 0;
    const { state } = await streams.info(WORK_STREAM);
    await streams.delete(WORK_STREAM);
    return state.messages;
  } finally {
    await nats.close();
  }
}

export async function fillDisk(fleet: Fleet, disk: keyof Fleet["disks"], meanwhile: Meanwhile) {
  const empty = await fleet.disks[disk].fill();
  await during(meanwhile, async () => {
    await empty();
    await fleet.revive();
  });
}

/** The faults to draw from. The first replica and the first runner are never ended, so that a leak in them would show. */
export function catalogue(fleet: Fleet, random: Random): Record<string, (meanwhile: Meanwhile) => Promise<unknown>> {
  const mortal = (members: Member[]) => [random.pick(members.slice(1))];
  const cutOff = (members: Member[]) => (meanwhile) => {
    const links = Object.values(random.pick(members).links);
    return partition(random.pick([links, [random.pick(links)]]), { reset: random.next() < 0.5 }, meanwhile);
  };
  const anywhere = {
    "kill a replica": (meanwhile) => stop(fleet, mortal(fleet.replicas), "SIGKILL", meanwhile),
    "stop a replica": (meanwhile) => stop(fleet, mortal(fleet.replicas), "SIGTERM", meanwhile),
    "pause a replica": (meanwhile) => pause([random.pick(fleet.replicas)], meanwhile),
    "cut off a replica": cutOff(fleet.replicas),
    "kill a runner": (meanwhile) => stop(fleet, mortal(fleet.runners), "SIGKILL", meanwhile),
    "drain a runner": (meanwhile) => stop(fleet, mortal(fleet.runners), "SIGTERM", meanwhile),
    "interrupt a runner": (meanwhile) => stop(fleet, mortal(fleet.runners), "SIGINT", meanwhile),
    "pause a runner": (meanwhile) => pause([random.pick(fleet.runners)], meanwhile),
    "cut off a runner": cutOff(fleet.runners),
    "kill PostgreSQL": (meanwhile) => stop(fleet, [fleet.postgres], "SIGKILL", meanwhile),
    "restart PostgreSQL": (meanwhile) => stop(fleet, [fleet.postgres], "SIGINT", meanwhile),
    "kill NATS": (meanwhile) => stop(fleet, [fleet.nats], "SIGKILL", meanwhile),
    "delete the stream": () => deleteStream(fleet),
    "deliver twice": (meanwhile) => deliverTwice(fleet, random, meanwhile),
  };
  if (!fleet.engine) return anywhere;
  return {
    ...anywhere,
    "kill the engine": (meanwhile) => stop(fleet, [fleet.engine.daemon], "SIGKILL", meanwhile),
    "restart the engine": (meanwhile) => stop(fleet, [fleet.engine.daemon], "SIGTERM", meanwhile),
    "fill the runners' disk": (meanwhile) => fillDisk(fleet, "runners", meanwhile),
    "fill the replicas' disk": (meanwhile) => fillDisk(fleet, "replicas", meanwhile),
    "fill the stores' disk": async (meanwhile) => {
      await fillDisk(fleet, "stores", meanwhile);
      // JetStream may not recover by itself, and no replica can start without it.
      await stop(fleet, [fleet.nats], "SIGKILL", async () => {});
    },
  };
}
