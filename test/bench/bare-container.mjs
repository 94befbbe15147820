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
