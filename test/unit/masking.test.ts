import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { maskEntries } from "../../control-plane/secrets/entries.js";
import { mask, remember } from "../../control-plane/secrets/known.js";
import { Masker, NOTHING_HELD } from "../../control-plane/secrets/masker.js";
import { learnSettings } from "../../control-plane/secrets/sources.js";
import { createApi } from "../../control-plane/transport/api.js";
import { ServerConfig } from "../../proto/config.js";
import { newToken } from "../../proto/token.js";
import { Log } from "../../runner/log.js";
import { Excerpt } from "../../runner/output.js";

const TOKEN = `cst_2_${"Ab-_9".repeat(8)}cst`;
const OLD_TOKEN = `cst_${"x".repeat(43)}`;

/** The same rule, tried at every place. */
function slowly(values, text) {
  let [shown, end] = ["", 0];
  for (let at = 0; at < text.length; at++) {
    const token = /^cst_(2_)?[\w-]{43}/.exec(text.slice(at))?.[0] ?? "";
    const longest = Math.max(token.length, ...values.map((value) => (text.startsWith(value, at) ? value.length : 0)));
    if (at >= end) shown += longest > 0 ? "[secret]" : text[at];
    end = Math.max(end, at + longest);
  }
  return shown;
}

test("a stream gives the same text however it is split, and holds back less than one secret", () => {
  // Few letters, so that secrets overlap, nest and almost match.
  const word = (most) => fc.string({ unit: fc.constantFrom("a", "b", "c", "é"), minLength: 1, maxLength: most });
  const cases = fc.array(word(6), { maxLength: 4 }).chain((values) => {
    const piece = fc.oneof(word(4), fc.constantFrom(...values, TOKEN, OLD_TOKEN, TOKEN.slice(0, 30), "cst_", "\n"));
    return fc.tuple(fc.constant(values), fc.array(piece), fc.array(fc.nat(30), { maxLength: 40 }));
  });
  fc.assert(
    fc.property(cases, ([values, pieces, sizes]) => {
      const text = pieces.join("");
      let [shown, held, at] = ["", NOTHING_HELD, 0];
      for (const size of [...sizes, text.length]) {
        // A new masker each time, as on another replica.
        const written = new Masker(values).write(held, text.slice(at, (at += size)));
        [shown, held] = [shown + written.shown, written.held];
        expect(held.text.length).toBeLessThan(TOKEN.length);
      }
      expect(shown + new Masker(values).end(held)).toBe(slowly(values, text));
      expect(new Masker(values).mask(text)).toBe(slowly(values, text));
    }),
    { seed: 20_261, numRuns: 1500 },
  );
});

test("output runs on across entries, and what is held comes out before an entry of another kind", () => {
  const [output, note] = ["output", "note"].map((kind) => (text) => ({ kind, text }));
  const entries = [output("a sk-li"), output("ve-1 sk-"), note("sk-live-1 is sk-"), output("done\n")];
  expect(maskEntries(new Masker(["sk-live-1"]), NOTHING_HELD, entries)).toEqual({
    entries: [output("a "), output("[secret] "), output("sk-"), note("[secret] is sk-"), output("done\n")],
    held: NOTHING_HELD,
  });
});

test("a secret is masked in a URL, in JSON and anywhere in base64, and a short value or a word is not", () => {
  const secret = 'p@ss "wörd"/+?>>>1';
  remember(secret, "ab12", "postgres");
  expect(mask(`${encodeURIComponent(secret)} ${new URLSearchParams({ q: secret })} ${JSON.stringify(secret)}`)).toBe(
    '[secret] q=[secret] "[secret]"',
  );
  for (const user of ["a:", "ab:", "abc:"]) {
    for (const alphabet of ["base64", "base64url"] as const) {
      expect(mask(Buffer.from(`${user}${secret}\n`).toString(alphabet))).toMatch(/^.{3,6}\[secret\].{1,5}$/);
    }
  }
  expect(mask(`ab12 postgres ${newToken()}.`)).toBe("ab12 postgres [secret].");
});

test("the server's log hides each secret of its configuration and environment", async () => {
  const env = {
    KEY: "provider-key-1",
    REGISTRY: "registry-token-1",
    HOOK: "webhook-secret-old-1 webhook-secret-new-1",
    OIDC: "client-secret-1",
    COUNTERSIGN_SECRET_KEY: "sealing-key-1, sealing-key-2",
    COUNTERSIGN_DATABASE_URL: "postgresql://user:database%40pass$1@/name?host=/run",
    COUNTERSIGN_NATS_URL: "user:nats-pass-1@localhost:4222",
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const config = ServerConfig.parse({
    providers: { p: { preset: "anthropic", key_env: "KEY" } },
    setup: { registries: { npm: { url: "http://localhost", token_env: "REGISTRY" } } },
    webhooks: { w: { url: "http://localhost", secret_env: "HOOK" } },
    public_url: "https://localhost",
    oidc: { issuer: "https://localhost", client_id: "id", client_secret_env: "OIDC" },
  });
  learnSettings({ config, configPath: "/config.yaml" });
  vi.unstubAllEnvs();

  const secrets = [
    env.KEY,
    env.REGISTRY,
    ...env.HOOK.split(" "),
    env.OIDC,
    "sealing-key-2",
    "database@pass$1",
    "database%40pass$1",
    "nats-pass-1",
  ];
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  createApi(config.tls).log.error({ err: new Error(secrets.join(" ")) }, "it failed");
  const [[record]] = write.mock.calls;
  write.mockRestore();
  expect(JSON.parse(String(record)).err.message).toBe(secrets.map(() => "[secret]").join(" "));
});

test("a runner that shortens output leaves no part of a secret at the cut", async () => {
  const secret = "SECRET-0123456789-SECRET";
  const text = `${secret} `.repeat(40_000);
  const excerpt = new Excerpt(1010);
  let logged = "";
  const log = new Log(async (_sequence, entries) => {
    for (const entry of entries) logged += entry.kind === "output" ? entry.text : `\n${entry.text}\n`;
  });
  for (let at = 0; at < text.length; at += 4099) {
    excerpt.add(text.slice(at, at + 4099));
    log.add("output", text.slice(at, at + 4099));
  }
  await log.close();
  const rest = (shown) => shown.replaceAll(secret, "").trim();
  expect(rest(logged)).toMatch(/^[\d,]+ characters of output left out\.$/);
  expect(rest(excerpt.text())).toMatch(/^\[[\d,]+ characters left out\]$/);
  expect(rest(excerpt.end())).toBe("");
});
