// A file that starts its deployment here is run against both sandboxes: see test/cluster/vitest.config.js.
import { inject } from "vitest";
import { OnCluster } from "../cluster/on-cluster.js";
import { Embedded } from "./deployments.js";

/** For a test that reads the engine's own records. Its twin is in test/cluster/pods.test.ts. */
export const ON_DOCKER = inject("cluster") === undefined;

export const startEither = (options) => (ON_DOCKER ? Embedded : OnCluster).start(options);
