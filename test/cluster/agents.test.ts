// The real binaries, in pods, through the gateway, against a scripted provider.
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { AGENTS, providerFor } from "../support/agents.mjs";
import { read } from "../support/files.js";
import { Cluster } from "./cluster.js";
import { OnCluster } from "./on-cluster.js";
import { buildPodImage } from "./pod-image.js";

const IMAGE = "localhost/countersign-test-pods:agents";

let cs: OnCluster, provider;
beforeAll(async () => {
  await buildPodImage(IMAGE, { agents: AGENTS.map(({ agent }) => agent) });
  await new Cluster(inject("cluster")).load(IMAGE);
  provider = await startProvider(() => undefined);
  const config = { providers: {}, routes: {} };
  for (const cli of AGENTS) {
    const { agent, model } = cli;
    config.providers[agent] = { ...providerFor(cli, provider.url), key_env: "TEST_KEY" };
    config.routes[agent] = { agent, model, provider: agent };
  }
  cs = await OnCluster.start({ config, env: { TEST_KEY: "dummy-provider-key" }, kubernetes: { image: IMAGE } });
}, 1_800_000); // The image is over a gigabyte.
afterAll(async () => {
  provider?.close();
  await cs?.remove();
});

test.each(AGENTS)("$agent edits a file and runs a command in a pod, and the change lands", async (cli) => {
  const steps = [
    cli.read("a.txt"),
    cli.edit("a.txt", "a", "edited"),
    cli.shell('echo "$(id -un) on $(cat /proc/sys/kernel/hostname)" | tee b.txt'),
    { text: "Done." },
  ];
  provider.script = ({ turn }) => steps[Math.min(turn, steps.length - 1)];
  const repo = cs.repository({ "a.txt": "a\n" });
  const task = await cs.json(["run", "Do the work", "--worker", cli.agent, "--gate", "grep -q edited a.txt"], repo);
  await cs.land(task, repo);
  expect([read(repo, "a.txt"), read(repo, "b.txt")]).toEqual(["edited\n", "worker on sandbox\n"]);
  expect(provider.calls.at(-1).raw).toContain("worker on sandbox");
  await cs.noContainerLeft();
});
