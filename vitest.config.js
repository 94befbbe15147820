import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // These need root, and have configurations of their own.
    exclude: ["test/cluster/**", "test/deploy/**"],
    globalSetup: "test/support/global-setup.ts",
    // Generous, so that a busy machine fails nothing. No test measures speed.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 200 } },
    maxWorkers: 2,
  },
});
