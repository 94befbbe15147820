import { randomUUID } from "node:crypto";
import Docker from "dockerode";
import { expect, onTestFinished, test } from "vitest";
import { AgentVolumes } from "../../runner/environments/agent-volumes.js";
import { Installation } from "../../scripts/lib/installation.mjs";
import { Embedded } from "../support/deployments.js";
import { freePort } from "../support/servers.js";

const docker = new Docker();

async function imageFor(config, ...flags) {
  const installation = new Installation({ config });
  onTestFinished(() => installation.remove());
  return installation.json(["image", ...flags]);
}

test("a missing worker image is built by the first task, and another installation then finds it @slow", async () => {
  // The usual worker image, under a new name, is a base that every engine here has.
  const usual = await imageFor({});
  const base = { repo: "countersign-test-base", tag: randomUUID() };
  await docker.getImage(usual.tag).tag(base);
  onTestFinished(() => docker.getImage(`${base.repo}:${base.tag}`).remove());
  // A container that stood by would keep the image from being removed.
  const config = { runner: { base_image: `${base.repo}:${base.tag}`, standby_seconds: 0 } };
  const cs = await Embedded.start({ config });
  onTestFinished(() => cs.remove());

  const task = await cs.run(cs.repository({ "a.txt": "a\n" }), "echo b > a.txt");
  expect(task, task.message).toMatchObject({
    waiting_for: "approval",
    stderr: expect.stringContaining("Building the worker image"),
  });
  const found = await imageFor(config);
  await cs.noContainerLeft();
  await docker.getImage(found.tag).remove();
  expect(found.tag).not.toBe(usual.tag);
  expect(found).toMatchObject({ id: (await cs.json(["show", task.id])).invocations[0].result.image, stderr: "" });
});

test("a base image that cannot be pulled is named, with the setting that chooses it @slow", async () => {
  const base_image = `127.0.0.1:${await freePort()}/absent`;
  expect(await imageFor({ runner: { base_image } })).toMatchObject({
    code: 3,
    status: "sandbox_unavailable",
    message: expect.stringMatching(/absent cannot be pulled[^]*runner.base_image/),
  });
});

test("only the agents that the routes use are installed @slow", async () => {
  const providers = { local: { protocol: "openai", base_url: "http://127.0.0.1:1/v1" } };
  const reviewer = { provider: "local", model: "gpt-5.5" };
  const script = { agent: "command", command: "true" };
  const agentsFor = async (routes) => (await imageFor({ providers, routes })).agents.map(({ agent }) => agent);
  expect(await agentsFor({ reviewer, script })).toEqual([]);
  expect(await agentsFor({ script, coder: { ...reviewer, agent: "qwen" } })).toEqual(["qwen"]);
  expect(await imageFor({}, "--agent", "cursor")).toMatchObject({
    code: 2,
    message: expect.stringContaining("claude-code, codex, gemini, qwen"),
  });
  expect(
    await imageFor({ providers, routes: { coder: { ...reviewer, agent: "codex", tools: "files" } } }),
  ).toMatchObject({
    code: 2,
    message: expect.stringContaining("routes.coder.tools: codex reads files through its shell"),
  });
});

test("runners that install an agent at once share one copy, a lost copy is replaced, and a wrong one leaves nothing", async () => {
  const { id: image } = await imageFor({});
  const version = randomUUID();
  const volumes = async () => (await docker.listVolumes({ filters: { name: [version] } })).Volumes ?? [];
  onTestFinished(
    async () => void (await Promise.all((await volumes()).map(({ Name }) => docker.getVolume(Name).remove()))),
  );
  // A small package stands in for the agent.
  const pinned = "sha512-tyNk6jHeLvTGc6Qk8vbdrIqXl4jEMcWsURIFxOBj6sIXEahHAb/GXRrbLF3aCIFzhTduQm1MoEfjbRDI79VSOw==";
  const downloads = [];
  const install = (integrity = pinned) => {
    const pins = { qwen: { version, platforms: { any: { package: "process-warning", version: "6.0.0", integrity } } } };
    return new AgentVolumes(docker, pins).ensure("qwen", image, (message) => downloads.push(message));
  };

  await expect(install("sha512-other")).rejects.toThrow("is not the pinned package");
  expect(await volumes()).toEqual([]);

  const [one, other] = await Promise.all([install(), install()]);
  expect(other).toEqual(one);
  expect(await install()).toEqual(one);
  expect(downloads).toHaveLength(3);
  expect(await volumes()).toHaveLength(2);

  await docker.getVolume(one.name).remove();
  expect((await install()).name).not.toBe(one.name);
  expect(await volumes()).toHaveLength(2);
});
