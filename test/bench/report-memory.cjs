// On Linux, maxRSS would include the parent's memory from before exec.
process.on("exit", () => {
  const status = process.platform === "linux" ? require("node:fs").readFileSync("/proc/self/status", "utf8") : "";
  console.error(`peak-kb ${/VmHWM:\s+(\d+)/.exec(status)?.[1] ?? process.resourceUsage().maxRSS}`);
});
