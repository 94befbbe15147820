// The steps that the delivery suites share.
import { expect } from "vitest";
import { script } from "./deployments.js";

export const FILES = {
  "README.md": "A sample\n",
  "run.sh": "echo run\n",
  ".countersign.yaml": "gates: [test -f README.md]\n",
};

export function succeeded(result) {
  expect(result, result.message).toMatchObject({ code: 0 });
  return result;
}

export function withToken(deployment, args, token) {
  return deployment.caller.json([...args, "--token-env", "FORGE_TOKEN"], { env: { FORGE_TOKEN: token } });
}

/** Creates `acme/NAME` on the forge, and registers it as NAME. */
export async function register(deployment, forge, name, files = FILES) {
  const project = await forge.create(`acme/${name}`, files);
  succeeded(await withToken(deployment, ["repo", "add", project.url], forge.token));
  return project;
}

/** Runs a shell script as the worker on a registered repository, from a folder that is no checkout. */
export function runOn(deployment, name, source, { goal = "Make a change", flags = [] } = {}) {
  return deployment.json(["run", `${goal}\n${script(source)}`, "--repo", name, ...flags]);
}

export async function approvedOn(deployment, name, source, options?) {
  return deployment.approve(await runOn(deployment, name, source, options));
}

export async function revised(deployment, { id }, source) {
  return deployment.approve(await deployment.json(["revise", id, "-m", script(source)]));
}

/** The tree that was sealed and approved. */
export async function approvedTree(deployment, { id }) {
  return (await (await deployment.api(`/tasks/${id}/delivery`)).json()).delta.result_tree;
}
