// On SIGUSR2, prints how many megabytes the process cannot free. It needs --expose-gc.
process.on("SIGUSR2", () => {
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  console.error(`memory-probe ${JSON.stringify({ held: (heapUsed + external) / 2 ** 20, resident: rss / 2 ** 20 })}`);
});
