import { Cluster, SANDBOX_IMAGE } from "./cluster.js";
import { buildPodImage } from "./pod-image.js";

/** TEST_CLUSTER names the folder of a cluster that is up already, which is then left running. */
export default async function ({ provide }) {
  await buildPodImage(SANDBOX_IMAGE, { agents: ["claude-code"] });
  const given = process.env.TEST_CLUSTER;
  const cluster = given ? new Cluster(given) : await Cluster.start();
  const stop = async () => given || (await cluster.stop());
  try {
    await cluster.load(SANDBOX_IMAGE);
  } catch (error) {
    await stop();
    throw error;
  }
  provide("cluster", cluster.folder);
  return stop;
}
