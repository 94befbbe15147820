// A team's deployment in which every part can be killed and every connection cut.
import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import pg from "pg";
import { Installation } from "../../../scripts/lib/installation.mjs";
import { SCRIPT_ROUTE } from "../../support/deployments.js";
import { GitServer } from "../../support/git-server.js";
import { freePort, preparePostgres } from "../../support/servers.js";
import { Disk, SYSTEM_PATH } from "./disk.js";
import { PrivateEngine } from "./engine.js";
import { Link } from "./link.js";
import { childrenOf, Part } from "./part.js";
import { MODELS, Provider } from "./provider.js";
import { seeded } from "./random.js";

export const PROBE = ["--expose-gc", "--require", join(import.meta.dirname, "memory-probe.cjs")];

/** A replica or a runner. */
export type Member = Part & { installation: Installation; links: Record<string, Link>; port?: number };

export interface Shape {
  seed?: number;
  replicas?: number;
  runners?: number;
  slots?: number;
  /** With a private engine and capped disks, which take root. Otherwise neither may be given a fault. */
  isolated?: boolean;
  /** Added to the replicas' configuration. */
  config?: object;
}

export class Fleet {
  readonly replicas: Member[] = [];
  readonly runners: Member[] = [];
  postgres: Part;
  nats: Part;
  natsPort: number;
  engine?: PrivateEngine;
  /** `runners` holds the engine's data and the runners' homes, and `stores` PostgreSQL's and NATS's data. */
  disks?: Record<"runners" | "replicas" | "stores", Disk>;
  docker = new Docker();
  provider: Provider;
  forge: GitServer;
  /** The CLI of a user, who reaches the replicas through a load balancer. */
  caller: Installation;
  leaseSeconds: number;
  private databaseFolder: string;
  private readonly undo: (() => unknown)[] = [];

  static async start(shape: Shape) {
    const fleet = new Fleet();
    await fleet.build(shape).catch(async (error) => {
      await fleet.remove();
      throw error;
    });
    return fleet;
  }

  get members() {
    return [...this.replicas, ...this.runners];
  }

  /** Each after those that it needs. */
  get parts(): Part[] {
    return [this.postgres, this.nats, this.engine?.daemon, ...this.members].filter(Boolean);
  }

  /** Starts whatever is not running. */
  async revive() {
    for (const tier of [this.parts.slice(0, -this.members.length), this.members]) {
      await Promise.all(tier.map((part) => part.start()));
    }
  }

  async connect() {
    const client = new pg.Client({ host: this.databaseFolder, user: "postgres" }).on("error", () => {});
    await client.connect();
    return client;
  }

  async sql(text: string, values = []) {
    const client = await this.connect();
    return (await client.query(text, values).finally(() => client.end())).rows;
  }

  /** On a private engine, every container. On the machine's, those of this fleet's runners. */
  async containers() {
    if (!this.engine) {
      return (await Promise.all(this.runners.map(({ installation }) => installation.containers()))).flat();
    }
    const listed = await this.docker.listContainers({ all: true });
    // After a crash, Docker 20.10 goes on listing some that it has removed, with no name.
    const exists = ({ Id, Names }) =>
      Names?.length > 0 ||
      this.docker
        .getContainer(Id)
        .inspect()
        .catch(({ statusCode }) => statusCode !== 404);
    const real = await Promise.all(listed.map(exists));
    return listed.filter((_, index) => real[index]);
  }

  async remove() {
    for (const step of this.undo.splice(0).reverse()) await step();
  }

  private async build({ seed = 1, replicas = 2, runners = 2, slots = 2, isolated = true, config = {} }: Shape) {
    const folder = mkdtempSync("/tmp/countersign-fleet-");
    this.undo.push(() => rmSync(folder, { recursive: true, force: true }));
    if (isolated) await this.isolate();
    const place = (disk: string, name: string) => {
      const path = join(this.disks?.[disk].path ?? folder, name);
      mkdirSync(path, { mode: 0o755 });
      return path;
    };
    this.provider = await new Provider().start(seeded(seed, "provider"));
    this.forge = await new GitServer().start();
    this.undo.push(this.provider.close, () => this.forge.stop());
    await this.startStores(place("stores", "nats"));

    const settings = { ...this.settings(), ...config };
    this.leaseSeconds = settings.fleet.lease_seconds;
    for (let n = 1; n <= replicas; n++) await this.addReplica(`replica-${n}`, place, settings);
    await Promise.all(this.replicas.map((replica) => replica.start()));

    const token = readFileSync(join(this.replicas[0].installation.home, "token"), "utf8").trim();
    this.caller = this.install({ COUNTERSIGN_URL: url(await this.balancer()), COUNTERSIGN_TOKEN: token });
    for (let n = 1; n <= runners; n++) await this.addRunner(`runner-${n}`, place, slots);
    await Promise.all(this.runners.map((runner) => runner.start()));
  }

  private async isolate() {
    this.disks = {} as Fleet["disks"];
    for (const [name, megabytes] of Object.entries({ runners: 4096, replicas: 1024, stores: 2048 })) {
      this.disks[name] = await Disk.create(megabytes);
      this.undo.push(() => this.disks[name].remove());
    }
    this.engine = new PrivateEngine();
    this.undo.push(() => this.engine.remove());
    const [{ tag, message }] = await Promise.all([
      this.install({}).json(["image"]),
      this.engine.start(this.disks.runners),
    ]);
    if (!tag) throw new Error(message);
    await this.engine.copyImage(tag);
    this.docker = this.engine.docker;
  }

  private async startStores(natsFolder: string) {
    const { folder, launch } = preparePostgres(this.disks?.stores.path);
    this.databaseFolder = folder;
    // Its other processes would outlive a kill, and keep the next start from the shared memory.
    const send = (child, signal) => {
      const others = signal === "SIGKILL" && process.platform === "linux" ? childrenOf(child.pid) : [];
      child.kill(signal);
      for (const pid of others) {
        try {
          process.kill(pid, signal);
        } catch {
          // It had ended.
        }
      }
    };
    this.postgres = new Part("postgres", launch, /ready to accept connections/, send);
    this.natsPort = await freePort();
    const flags = ["-a", "127.0.0.1", "-p", String(this.natsPort), "--jetstream", "--store_dir", natsFolder];
    this.nats = new Part("nats", () => spawn("nats-server", flags, { env: { PATH: SYSTEM_PATH } }), /Server is ready/);
    this.undo.push(
      () => rmSync(folder, { recursive: true, force: true }),
      () => Promise.all([this.postgres.stop("SIGQUIT"), this.nats.stop()]),
    );
    await Promise.all([this.postgres.start(), this.nats.start()]);
  }

  private settings() {
    return {
      providers: { scripted: { protocol: "anthropic", base_url: this.provider.url, key_env: "PROVIDER_KEY" } },
      routes: {
        worker: { ...SCRIPT_ROUTE, provider: "scripted", model: MODELS.worker },
        reviewer: { provider: "scripted", model: MODELS.reviewer, rung: "orchestrator" },
      },
      default_worker: "worker",
      forges: { hosts: [this.forge.url] },
      fleet: { lease_seconds: 15 },
    };
  }

  private async addReplica(name: string, place, config: object) {
    const links = {
      database: await this.link(() => ({ path: join(this.databaseFolder, ".s.PGSQL.5432") })),
      nats: await this.natsLink(),
    };
    const port = await freePort();
    const env = {
      COUNTERSIGN_DATABASE_URL: `postgresql://postgres@127.0.0.1:${links.database.port}/postgres`,
      COUNTERSIGN_SECRET_KEY: "dummy-key-of-the-replicas-0123456789",
      PROVIDER_KEY: "dummy-provider-key",
    };
    const member = this.member(name, place("replicas", name), { links, env, config }, ["serve", "--port", `${port}`]);
    this.replicas.push(Object.assign(member, { port }));
  }

  private async addRunner(name: string, place, slots: number) {
    const links = { http: await this.balancer(), nats: await this.natsLink() };
    const { token } = await this.request("/tokens", { kind: "runner", name });
    const env = {
      COUNTERSIGN_URL: url(links.http),
      COUNTERSIGN_TOKEN: token,
      ...(this.engine && { DOCKER_HOST: this.engine.host }),
    };
    const config = { runner: { slots, standby_seconds: 5 } };
    this.runners.push(this.member(name, place("runners", name), { links, env, config }, ["runner"]));
  }

  /** One try, as the user. It throws if no replica answers. */
  async request(path: string, body?: object, headers = {}) {
    const { COUNTERSIGN_URL, COUNTERSIGN_TOKEN } = this.caller.env;
    const reply = await fetch(`${COUNTERSIGN_URL}/v1${path}`, {
      ...(body && { method: "POST", body: JSON.stringify(body) }),
      headers: { ...headers, authorization: `Bearer ${COUNTERSIGN_TOKEN}`, "content-type": "application/json" },
      signal: AbortSignal.timeout(90_000),
    });
    return { ...(await reply.json()), http: reply.status };
  }

  private member(name: string, home: string, { links, env, config }, args: string[]): Member {
    const nats = `nats://127.0.0.1:${links.nats.port}`;
    const installation = this.install({ ...env, COUNTERSIGN_HOME: home, COUNTERSIGN_NATS_URL: nats });
    installation.home = home;
    writeFileSync(join(home, "config.yaml"), JSON.stringify(config));
    const part = new Part(name, () => installation.spawn(args, { node: PROBE }), /Listening on|Ready, with/);
    this.undo.push(() => part.stop());
    return Object.assign(part, { installation, links });
  }

  private install(env: object) {
    const installation = new Installation({ env });
    this.undo.push(() => rmSync(installation.folder, { recursive: true, force: true }));
    return installation;
  }

  private balancer() {
    let turn = 0;
    return this.link(() => {
      const up = this.replicas.filter(({ up, paused }) => up && !paused);
      return { host: "127.0.0.1", port: (up[turn++ % up.length] ?? this.replicas[0]).port };
    });
  }

  private natsLink() {
    return this.link(() => ({ host: "127.0.0.1", port: this.natsPort }), "nats");
  }

  private async link(...how: ConstructorParameters<typeof Link>) {
    const link = await new Link(...how).open();
    this.undo.push(() => link.close());
    return link;
  }
}

const url = ({ port }: Link) => `http://127.0.0.1:${port}`;
