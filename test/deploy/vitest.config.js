import { defineConfig } from "vitest/config";

// Each file is one installation's life, so a test depends on those before it.
export default defineConfig({
  test: {
    include: ["test/deploy/*.test.ts"],
    testTimeout: 900_000,
    hookTimeout: 900_000,
    expect: { poll: { timeout: 300_000, interval: 1000 } },
    maxWorkers: 1,
    bail: 1,
  },
});
