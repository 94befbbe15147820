// Kills the process just before it would move a file into place at $DIE_AT.
const fs = require("node:fs");
const { renameSync } = fs;
fs.renameSync = (from, to) => {
  if (String(to) === process.env.DIE_AT) process.kill(process.pid, "SIGKILL");
  renameSync(from, to);
};
