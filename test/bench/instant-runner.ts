// The runner's own claims, leases and requests, around a sandbox that takes no time.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { buffer } from "node:stream/consumers";
import * as z from "zod";
import { NatsBus } from "../../proto/bus/nats.js";
import { Client } from "../../proto/client.js";
import { CheckIns } from "../../runner/check-ins.js";
import { claimUntilDraining } from "../../runner/claims.js";
import { ControlPlane } from "../../runner/control-plane.js";
import { captureOf } from "../support/random-trees.js";
import { GREEN, result } from "../support/stand-in.js";

export async function connectRunner({ natsUrl, url, token }) {
  return new ControlPlane(await NatsBus.connect(natsUrl), { url, token });
}

export function submitter(endpoint, request) {
  const client = new Client(endpoint);
  return () => client.post("/tasks", request, z.unknown());
}

/** Runs until `stopping` aborts. `onDone` hears of each invocation whose result was taken. */
export async function runInstantly(plane, { slots, stopping, onDone }) {
  setMaxListeners(0, stopping);
  const holder = { instance: randomUUID(), boot: "first" };
  const checkIns = new CheckIns(plane, holder, { about: { slots }, examine: async () => {} });
  const draining = new AbortController().signal;
  await checkIns.hello(stopping);

  async function run(lease) {
    try {
      const { kind, id } = await lease.manifest();
      await buffer(await lease.pack("workspace"));
      lease.log.add("output", "A line of output.\n");
      if (kind === "worker") await lease.uploadCapture(() => [captureOf([["a.txt", { mode: "100644", content: id }]])]);
      await lease.finish(result({ gates: kind === "worker" ? [] : [GREEN] }));
      onDone(kind);
    } finally {
      lease.end();
    }
  }
  await Promise.all([
    checkIns.keepUp(draining, stopping),
    claimUntilDraining({ plane, holder, checkIns, run, running: new Set(), draining, stopping }),
  ]).catch((error) => stopping.aborted || Promise.reject(error));
}
