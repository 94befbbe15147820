import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // The first two are the conformance suite, which `npm test` runs against Docker.
    include: ["test/e2e/sandbox.test.ts", "test/e2e/environment.test.ts", "test/cluster/*.test.ts"],
    globalSetup: "test/cluster/global-setup.ts",
    testTimeout: 600_000,
    hookTimeout: 600_000,
    expect: { poll: { timeout: 180_000, interval: 500 } },
    // Much of a test is waiting for the kubelet.
    maxWorkers: 3,
  },
});
