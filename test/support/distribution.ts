// This machine's own package sources, for tests that install real things.
import { execFileSync } from "node:child_process";

const output = (program, ...args) => execFileSync(program, args, { encoding: "utf8" }).trim();

export const NPM_REGISTRY = output("npm", "config", "get", "registry");

export const [SUITE, APT_MIRROR] = output(
  "bash",
  "-c",
  'source /etc/os-release; source scripts/lib/base-image.sh; echo "$VERSION_CODENAME $(apt_mirror "$VERSION_CODENAME")"',
).split(" ");

/** A Dockerfile that adds Debian's packages to the worker's base. */
export function dockerfileWith(...packages) {
  const [base] = output("docker", "images", "--format", "{{.Repository}}:{{.Tag}}", "countersign-base:local").split(
    "\n",
  );
  const source = base
    ? `echo "deb ${APT_MIRROR} ${SUITE} main" >/etc/apt/sources.list && mkdir -p /var/lib/apt/lists/partial /var/log/apt && `
    : "";
  return [
    `FROM ${base || "node:22-bookworm"}`,
    "ARG DEBIAN_FRONTEND=noninteractive",
    `RUN ${source}apt-get update -qq && \\`,
    `    apt-get install -qq -o Dpkg::Options::=--force-unsafe-io --no-install-recommends ${packages.join(" ")}`,
    "",
  ].join("\n");
}
