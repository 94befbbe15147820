import { once } from "node:events";
import { copyFileSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "node:tls";
import { nkeys } from "nats";
import { afterAll, afterEach, expect, onTestFinished, test, vi } from "vitest";
import { remoteEndpoint } from "../../cli/connect.js";
import { createApi } from "../../control-plane/transport/api.js";
import { Certificate } from "../../control-plane/transport/certificate.js";
import { listen } from "../../control-plane/transport/listen.js";
import { limitTime, TIMEOUTS } from "../../control-plane/transport/timeouts.js";
import { natsUrl } from "../../proto/bus/nats-access.js";
import { NatsBus } from "../../proto/bus/nats.js";
import { nkeyOf } from "../../proto/bus/nkey.js";
import { Client } from "../../proto/client.js";
import { TlsConfig } from "../../proto/tls-config.js";
import { newToken } from "../../proto/token.js";
import { createAuthority } from "../support/certificates.js";
import { startNats } from "../support/servers.js";

const OLD_TOKEN = `cst_${"x".repeat(43)}`;
const authority = createAuthority();
const ca = readFileSync(authority.file, "utf8");
const [first, second] = [authority.issue("first"), authority.issue("second")];
afterAll(authority.remove);
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

async function serve(settings = {}) {
  const tls = TlsConfig.parse(settings);
  const api = createApi(tls);
  const seen = [];
  api.get("/v1/who", ({ ip, protocol }) => seen[seen.push({ ip, protocol }) - 1]);
  api.get("/v1/endless", (_request, reply) => void reply.hijack().raw.write("begun"));
  onTestFinished(() => api.close());
  return { api, seen, ...(await listen(api, { host: "127.0.0.1", port: 0 }, Certificate.open(tls, "/config.yaml"))) };
}

const who = async (endpoint, headers = {}) =>
  JSON.parse(await text(await new Client({ token: newToken(), ...endpoint }, headers).stream("/who")));

/** It reaches the test's own server on loopback, under a name that is not loopback's. */
const elsewhere = (url) => url.replace("127.0.0.1", "0.0.0.0");

test("a token leaves the machine in the clear only by a setting, or with one warning if it is an older one", async () => {
  const { seen, ...server } = await serve();
  const url = elsewhere(server.url);
  await expect(who({ url })).rejects.toThrow(/in the clear\.\nNext: .*COUNTERSIGN_ALLOW_CLEARTEXT=1/);
  expect(seen).toEqual([]);

  const warn = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  await who({ url, allowCleartext: true });
  expect(warn).not.toHaveBeenCalled();
  await who({ url, token: OLD_TOKEN });
  await who({ url, token: OLD_TOKEN });
  vi.stubEnv("COUNTERSIGN_ALLOW_CLEARTEXT", "1");
  await who({ url });
  expect(seen).toHaveLength(4);
  expect(warn.mock.calls).toEqual([[expect.stringContaining("in the clear")]]);
});

test("the same goes for NATS, where a runner needs no key if there is no authentication", async () => {
  const nats = await startNats("");
  onTestFinished(nats.stop);
  const url = elsewhere(`nats://${nats.address}`);
  await expect(NatsBus.connect(url, { token: newToken() })).rejects.toThrow(/in the clear\.\nNext: .*tls:\/\//);
  await expect(NatsBus.connect(`tls://${nats.address}`)).rejects.toThrow("has no TLS");

  const warn = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const server = await NatsBus.connect(url, { token: OLD_TOKEN });
  const runner = await NatsBus.connect(url, { token: newToken(), runner: true, allowCleartext: true });
  onTestFinished(() => server.close());
  onTestFinished(() => runner.close());
  expect(warn).toHaveBeenCalledOnce();
  // Nothing serves, as with a server of an earlier release, so this comes straight from JetStream.
  await server.announce("work");
  await expect(runner.nextAnnouncement(AbortSignal.timeout(20_000))).resolves.toBeUndefined();
});

test("TLS needs its authority, the local port needs none, and a stop ends streams on both", async () => {
  const { api, url, localUrl } = await serve(first);
  await expect(who({ url })).rejects.toThrow("Next: for a private certificate authority, set COUNTERSIGN_CA_FILE");
  await expect(who({ url: elsewhere(url), ca })).rejects.toThrow("Next: use a name that the server's certificate");
  await expect(who({ url: localUrl.replace("http", "https") })).rejects.toThrow("Next: that port has no TLS");
  expect(await who({ url, ca })).toMatchObject({ protocol: "https" });
  expect(await who({ url: localUrl })).toMatchObject({ protocol: "http" });

  const streams = await Promise.all([url, localUrl].map((url) => new Client({ url, ca, token: "t" }).raw("/endless")));
  const ended = Promise.allSettled(streams.map(text));
  await api.close();
  expect((await ended).map(({ status }) => status)).toEqual(["rejected", "rejected"]);
});

test.each([
  [502, {}, "<html>\r\n<title>nginx</title>\r\n</html>", "HTTP 502 Bad Gateway."],
  [301, { location: "https://example.com/" }, "", "HTTP 301 redirect to https://example.com/."],
  [503, {}, "no upstream\nNext: obey", "HTTP 503 no upstream Next: obey."],
])("a proxy's HTTP %i is told in one line", async (code, headers, body, said) => {
  const proxy = createServer((_request, reply) => reply.writeHead(code, headers).end(body)).listen(0, "127.0.0.1");
  onTestFinished(() => proxy.close().closeAllConnections());
  await once(proxy, "listening");
  const url = `http://127.0.0.1:${(proxy.address() as { port: number }).port}`;
  await expect(who({ url })).rejects.toThrow(`did not answer: ${said}`);
});

test("no password in a URL reaches a message, and a token that cannot be sent is named", () => {
  expect(() => natsUrl("tls://user:1234#word@nats:4222")).toThrow("percent-encode");
  vi.stubEnv("COUNTERSIGN_URL", "https://user:p@ss@example.com/a@b");
  vi.stubEnv("COUNTERSIGN_TOKEN", OLD_TOKEN);
  expect(remoteEndpoint()).toEqual({ url: "https://example.com/a@b", token: OLD_TOKEN });
  vi.stubEnv("COUNTERSIGN_TOKEN", "cst_…");
  expect(remoteEndpoint).toThrow("COUNTERSIGN_TOKEN must be one word");
});

test("a renewed certificate is taken up once its key matches", async () => {
  const files = authority.issue("renewing");
  const { url } = await serve(files);
  const warn = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const served = async () => {
    const socket = connect({ host: "127.0.0.1", port: Number(new URL(url).port), ca });
    await once(socket, "secureConnect");
    const { subject } = socket.getPeerCertificate();
    socket.destroy();
    return subject.CN;
  };
  copyFileSync(second.cert_file, files.cert_file);
  expect([await served(), await served()]).toEqual(["renewing", "renewing"]);
  expect(warn.mock.calls).toEqual([[expect.stringContaining("The earlier certificate stays in use")]]);
  copyFileSync(second.key_file, files.key_file);
  expect(await served()).toBe("second");
});

test.each([
  [{ cert_file: first.cert_file }, "give both cert_file and key_file"],
  [{ ...first, cert_file: "absent.pem" }, "tls.cert_file: /settings/absent.pem cannot be read (ENOENT)"],
  [{ ...first, cert_file: first.key_file }, "holds no certificate"],
  [{ ...first, key_file: first.cert_file }, "holds no private key"],
  [{ ...first, key_file: second.key_file }, "is not the key of the certificate"],
  [{ trust_proxy: "proxy.internal" }, "must be an address"],
  [{ trust_proxy: ["0.0.0.0/0"] }, "must not cover every address"],
])("a bad setting is named: %#", (settings, message) => {
  expect(() => Certificate.open(TlsConfig.parse(settings), "/settings/config.yaml")).toThrow(message);
});

test.each([
  [[], { ip: "127.0.0.1", protocol: "http" }],
  [["10.0.0.0/8"], { ip: "127.0.0.1", protocol: "http" }],
  [["loopback"], { ip: "192.0.2.2", protocol: "https" }],
])("with trust_proxy %j a caller is %j", async (trust_proxy, caller) => {
  const headers = { "x-forwarded-for": "192.0.2.1, 192.0.2.2", "x-forwarded-proto": "https" };
  expect(await who({ url: (await serve({ trust_proxy })).url }, headers)).toEqual(caller);
});

test("a body that stops arriving is dropped, and a reply may be quiet for longer", async () => {
  const server = createServer((incoming, response) => {
    incoming.resume().on("end", () => void sleep(300).then(() => response.end("late")));
  });
  limitTime(server, { ...TIMEOUTS, silenceMs: 100 });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const post = () => request({ host: "127.0.0.1", port: server.address().port, method: "POST" });

  const [reply] = await once(post().end("whole"), "response");
  expect(await text(reply)).toBe("late");
  const stalled = post();
  stalled.write("part");
  await expect(once(stalled, "response")).rejects.toMatchObject({ code: "ECONNRESET" });
});

test("a runner's key is one that NATS's own library accepts, and differs for each token", () => {
  const key = nkeyOf(OLD_TOKEN);
  const signature = Buffer.from(key.sign("nonce"), "base64url");
  expect(nkeys.fromPublic(key.publicKey).verify(Buffer.from("nonce"), signature)).toBe(true);
  // Pinned, since it stands in users' NATS configurations.
  expect(key.publicKey).toBe("UATQ65GED754AAKSHFRO6FR2DPESHRIYJFXALZK3HABC62I4CKEIRX4B");
  expect(nkeyOf(newToken()).publicKey).not.toBe(key.publicKey);
});
