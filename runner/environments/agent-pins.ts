import { readFileSync } from "node:fs";
import { AgentLock, type PinnedAgent } from "../../proto/agent-lock.js";
import { canonicalJson, sha256 } from "../../proto/hash.js";
import { packagePath } from "../../proto/package.js";

export function readPins(): AgentLock["agents"] {
  return AgentLock.parse(JSON.parse(readFileSync(packagePath("worker-image/agents.lock.json"), "utf8"))).agents;
}

/** It changes whenever the pin does. */
export function pinName(agent: PinnedAgent, pin: AgentLock["agents"][PinnedAgent]): string {
  return `${agent}-${pin.version}-${sha256(canonicalJson(pin)).slice(0, 12)}`;
}
