import { randomUUID } from "node:crypto";
import Docker from "dockerode";
import { expect, onTestFinished, test } from "vitest";
import { Installation } from "../../scripts/lib/installation.mjs";
import { Embedded } from "../support/deployments.js";
import { freePort } from "../support/servers.js";

const docker = new Docker();

async function imageFor(config) {
  const installation = new Installation({ config });
  onTestFinished(() => installation.remove());
  return installation.json(["image"]);
}

test("a missing worker image is built by the first task, and another installation then finds it", async () => {
  // The usual worker image, under a new name, is a base that every engine here has.
  const usual = await imageFor({});
  const base = { repo: "countersign-test-base", tag: randomUUID() };
  await docker.getImage(usual.tag).tag(base);
  onTestFinished(() => docker.getImage(`${base.repo}:${base.tag}`).remove());
  const config = { runner: { base_image: `${base.repo}:${base.tag}` } };
  // npm needs this machine's way to its registry, to fetch the agent.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) =>
      /^(npm_config_(registry|cafile|userconfig|cache)|https?_proxy|no_proxy|node_extra_ca_certs)$/i.test(name),
    ),
  );
  const cs = await Embedded.start({ config, env });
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

test("a base image that cannot be pulled is named, with the setting that chooses it", async () => {
  const base_image = `127.0.0.1:${await freePort()}/absent`;
  expect(await imageFor({ runner: { base_image } })).toMatchObject({
    code: 3,
    status: "sandbox_unavailable",
    message: expect.stringMatching(/absent cannot be pulled[^]*runner.base_image/),
  });
});
