// What Compose and Helm ask of the CLI before a server runs. test/deploy has the rest.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { readSecretFiles } from "../../cli/config/secret-files.js";
import { nkeyOf } from "../../proto/bus/nkey.js";
import { newToken } from "../../proto/token.js";
import { Installation, writeFiles } from "../../scripts/lib/installation.mjs";
import { Team } from "../support/deployments.js";

const machine = new Installation();
const token = newToken();
writeFiles(machine.folder, { token: `${token}\n`, empty: "\n" });
afterEach(() => vi.unstubAllEnvs());
afterAll(() => machine.remove());

test.each([
  ["", "missing", /COUNTERSIGN_DATABASE_URL_FILE: .*missing cannot be read \(ENOENT\)/],
  ["", "empty", /empty is empty/],
  ["postgresql://db", "token", /only one of COUNTERSIGN_DATABASE_URL and COUNTERSIGN_DATABASE_URL_FILE/],
])("a secret of '%s' with the file %s is refused", (value, file, message) => {
  vi.stubEnv("COUNTERSIGN_DATABASE_URL", value);
  vi.stubEnv("COUNTERSIGN_DATABASE_URL_FILE", join(machine.folder, file));
  expect(readSecretFiles).toThrow(message);
});

test("NATS's users are written with no server, and a bad token leaves the file as it was", async () => {
  const write = (env) => machine.json(["admin", "nats-config", "--offline", "--output", "users.conf"], { env });
  const written = await write({
    COUNTERSIGN_RUNNER_TOKEN_FILE: "token",
    COUNTERSIGN_NATS_URL: "nats://fleet:pass@nats",
  });
  expect(written).toMatchObject({ code: 0, server_user: "fleet" });
  const refused = await write({ COUNTERSIGN_RUNNER_TOKEN: "guessable" });
  expect(refused).toMatchObject({ code: 2, message: expect.stringContaining("COUNTERSIGN_RUNNER_TOKEN must be") });

  const file = join(machine.folder, "users.conf");
  expect(readFileSync(file, "utf8")).toContain(`nkey: ${nkeyOf(token).publicKey}, permissions:`);
  expect(readFileSync(file, "utf8")).toContain('user: "fleet", password: "pass"');
  expect(statSync(file).mode & 0o777).toBe(0o600);
});

test("migrate enrols a runner once, never takes another's token, and undoes no revocation @slow", async () => {
  const team = await Team.start({ runner: false });
  const enrol = (given) =>
    team.server.json(["admin", "migrate", "--runner", "given"], { env: { COUNTERSIGN_RUNNER_TOKEN: given } });
  try {
    const replies = await Promise.all([enrol(token), enrol(token), enrol(token)]);
    expect(replies.map(({ runner }) => runner.state).sort()).toEqual(["added", "known", "known"]);
    expect(await enrol(team.ownerToken())).toMatchObject({ code: 2, message: expect.stringContaining("user owner's") });
    await team.server.json(["admin", "runner", "revoke", "given", "--yes"]);
    expect(await enrol(token)).toMatchObject({ code: 0, runner: { state: "revoked" } });
    expect(await enrol(newToken())).toMatchObject({ code: 0, runner: { state: "added" } });

    const env = { COUNTERSIGN_DATABASE_URL: `postgresql://nobody@localhost/none?host=${machine.folder}` };
    const waited = await machine.json(["admin", "migrate", "--wait", "2"], { env });
    expect(waited).toMatchObject({ code: 3, message: expect.stringContaining("Cannot open the database") });
    expect(await machine.json(["admin", "migrate"])).toMatchObject({ code: 2 });
  } finally {
    await team.remove();
  }
});
