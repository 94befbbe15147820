import * as z from "zod";
import { listOf, RepositoryPath, Version } from "./fields.js";
import { Gate, GateInput, MAX_GATES } from "./gate.js";

export const POLICY_FILE = ".countersign.yaml";

const unsupported = z.never("is not supported by this release").optional();

export const PolicyFile = z.strictObject({
  version: Version,
  gates: listOf(GateInput, MAX_GATES).default([]),
  protect: listOf(RepositoryPath, 1000).default([]),
  image: unsupported,
  setup: unsupported,
  services: unsupported,
});

export const Policy = z.object({ gates: z.array(Gate), protect: z.array(z.string()) });
export type Policy = z.infer<typeof Policy>;
