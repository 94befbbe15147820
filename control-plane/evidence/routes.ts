import { Readable } from "node:stream";
import * as z from "zod";
import { Delivery } from "../../proto/api.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { READS_TASK } from "../auth/rules.js";
import { loadReceipt } from "../receipts/check.js";
import type { Api, Services } from "../services.js";
import { evidenceOf } from "../tasks/binding.js";
import { undeliverable } from "../tasks/lifecycle/explain.js";
import { findTask } from "../tasks/lookup.js";
import { TaskParams as params } from "../tasks/params.js";
import { loadCurrentDelta, loadDelta } from "./deltas.js";

export function evidenceRoutes(api: Api, services: Services): void {
  const { db, repositories } = services;
  const config = { access: READS_TASK };

  api.get(
    "/v1/tasks/:id/diff",
    {
      config,
      schema: {
        summary: "A sealed delta as a git patch; by default the latest",
        produces: ["application/octet-stream"],
        params,
        querystring: z.object({
          delta: z
            .string()
            .regex(/^[\w-]+$/)
            .optional(),
          binary: z.stringbool().default(false),
        }),
      },
    },
    async ({ params: { id }, query }, reply) => {
      const task = await findTask(db, id);
      const current = query.delta === undefined || query.delta === task.delta?.invocation;
      const { snapshot_tree, result_tree } = await (current
        ? loadCurrentDelta(db, task)
        : loadDelta(db, task, query.delta));
      const bare = await repositories.openDelta(task.snapshot.repository, { snapshot_tree, result_tree });
      return reply.type("application/octet-stream").send(Readable.from(bare.patch(snapshot_tree, result_tree, query)));
    },
  );

  api.get(
    "/v1/tasks/:id/snapshot",
    {
      config,
      schema: {
        summary: "The snapshot's files, as `git ls-tree -r -z` lists them",
        produces: ["application/octet-stream"],
        params,
      },
    },
    async ({ params: { id } }, reply) => {
      const { repository, tree } = (await findTask(db, id)).snapshot;
      const bare = await repositories.open(repository, [tree]);
      return reply.type("application/octet-stream").send(Readable.from(bare.listing(tree)));
    },
  );

  api.get(
    "/v1/tasks/:id/delivery",
    {
      config,
      schema: { summary: "An approved delta, with its contents and evidence", params, response: { 200: Delivery } },
    },
    async ({ params: { id } }) => deliver(services, await findTask(db, id)),
  );
}

async function deliver(services: Services, task: Task): Promise<Delivery> {
  const { db, repositories } = services;
  const { approval, snapshot } = task;
  const evidence = evidenceOf(task);
  if (!approval || !evidence) {
    const { status, message } = undeliverable(task);
    throw new Failure(status, message, { id: task.id, applied: false });
  }
  await loadReceipt(services, task);
  const delta = await loadCurrentDelta(db, task);
  using objects = (await repositories.openDelta(snapshot.repository, delta)).objects();
  const contents: Delivery["contents"] = {};
  for (const { after } of delta.changes) {
    if (after) contents[after.sha256] ??= (await objects.read(after.oid)).toString("base64");
  }
  const stacked_on: string[] = [];
  for (const id of task.stacked_on ?? []) if (!(await findTask(db, id)).applied) stacked_on.push(id);
  return { approval, evidence, snapshot, delta, contents, applied: task.applied, stacked_on };
}
