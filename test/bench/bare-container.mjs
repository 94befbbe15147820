import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import Docker from "dockerode";

const docker = new Docker();

/** The quickest that a container can be: no network to set up, and a program that exits at once. */
export async function bareContainer(image) {
  const container = await docker.createContainer({
    Image: image,
    Entrypoint: ["true"],
    NetworkDisabled: true,
    HostConfig: { NetworkMode: "none" },
  });
  await container.start();
  await container.wait();
  await container.remove();
}

/** Calls `use` with a function that runs `true` in a container that is already up. */
export async function withBareExec(image, use) {
  const container = await docker.createContainer({
    Image: image,
    Entrypoint: ["sleep", "600"],
    NetworkDisabled: true,
    HostConfig: { NetworkMode: "none" },
  });
  try {
    await container.start();
    return await use(async () => {
      const exec = await container.exec({ Cmd: ["true"], AttachStdout: true });
      await text(await exec.start({}));
    });
  } finally {
    await container.remove({ force: true });
  }
}

/** How many commands are started, in containers with this label, while `work` runs. */
export async function countExecs(label, work) {
  const events = await docker.getEvents({ filters: { label: [label], event: ["exec_start"] } });
  let count = 0;
  createInterface({ input: events })
    .on("line", () => count++)
    .on("error", () => {});
  const result = await work();
  events.destroy();
  return { ...result, execs: count };
}
