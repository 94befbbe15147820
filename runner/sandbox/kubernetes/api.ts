import {
  ApiException,
  AuthorizationV1Api,
  CoreV1Api,
  createConfiguration,
  KubeConfig,
  ServerConfiguration,
  type Configuration,
  type V1Pod,
} from "@kubernetes/client-node";
import * as z from "zod";
import { parseJson } from "../../../proto/json.js";
import type { KubernetesConfig } from "../../../proto/kubernetes-config.js";
import { codeOf, Failure, messageOf } from "../../../proto/status.js";
import { ExecStream } from "./exec-stream.js";
import { SANDBOX_LABEL, type Container } from "./pod-spec.js";

const PATIENCE_MS = 30_000;
const VERBS = { pods: ["create", "get", "list", "delete"], "pods/exec": ["create", "get"] };
const Refusal = z.object({ message: z.string() });

/** The API server's answer, or with no `code`, the lack of one. */
export class ApiFailure extends Failure {
  constructor(
    message: string,
    readonly code?: number,
  ) {
    super("sandbox_unavailable", message);
  }
}

/** The few calls that a runner makes, all in one namespace. */
export class Api {
  private loaded?: { kube: KubeConfig; server: string; client: Configuration };

  constructor(
    private readonly config: KubernetesConfig,
    private readonly patienceMs = PATIENCE_MS,
  ) {}

  get namespace(): string {
    return this.config.namespace;
  }

  async create(body: V1Pod): Promise<void> {
    await this.ask((client) => new CoreV1Api(client).createNamespacedPod({ namespace: this.namespace, body }));
  }

  /** Undefined if there is no such pod. */
  get(name: string): Promise<V1Pod | undefined> {
    const { namespace } = this;
    return this.ask((client) => new CoreV1Api(client).readNamespacedPod({ namespace, name })).catch(ifNotFound);
  }

  /** The sandboxes, of any runner, that the selectors match. */
  async list({ label, ...rest }: { label?: string; fieldSelector?: string; limit?: number }): Promise<V1Pod[]> {
    const labelSelector = [`${SANDBOX_LABEL.key}=${SANDBOX_LABEL.value}`, ...(label ? [label] : [])].join();
    const query = { namespace: this.namespace, labelSelector, ...rest };
    return (await this.ask((client) => new CoreV1Api(client).listNamespacedPod(query))).items;
  }

  async delete(name: string): Promise<void> {
    const { namespace } = this;
    await this.ask((client) => new CoreV1Api(client).deleteNamespacedPod({ namespace, name })).catch(ifNotFound);
  }

  /** Throws, and names them, if the runner lacks any of the permissions that it needs. Anyone may ask this. */
  async checkPermissions(): Promise<void> {
    const { namespace } = this;
    const reviews = Object.entries(VERBS).flatMap(([path, verbs]) =>
      verbs.map(async (verb) => {
        const [resource, subresource] = path.split("/");
        const body = { spec: { resourceAttributes: { namespace, verb, resource, subresource } } };
        const review = await this.ask((client) =>
          new AuthorizationV1Api(client).createSelfSubjectAccessReview({ body }),
        );
        return review.status?.allowed ? [] : [`${verb} ${path}`];
      }),
    );
    const lacking = (await Promise.all(reviews)).flat();
    if (lacking.length > 0) {
      throw new ApiFailure(
        `In the namespace ${namespace}, the runner may not ${lacking.join(", ")}.\nNext: give it the Role in docs/kubernetes-sandbox.md`,
      );
    }
  }

  async exec(pod: string, container: Container, argv: string[]): Promise<ExecStream> {
    const { kube, server } = this.load();
    const query = new URLSearchParams({ container, stdin: "true", stdout: "true", stderr: "true" });
    for (const word of argv) query.append("command", word);
    const options = { handshakeTimeout: this.patienceMs };
    await kube.applyToHTTPSOptions(options);
    return ExecStream.open(`${server}/api/v1/namespaces/${this.namespace}/pods/${pod}/exec?${String(query)}`, options);
  }

  private async ask<T>(call: (client: Configuration) => Promise<T>): Promise<T> {
    const { server, client } = this.load();
    try {
      return await call(client);
    } catch (error) {
      if (error instanceof ApiException) {
        const body: unknown = typeof error.body === "string" ? parseJson(error.body) : error.body;
        const message = Refusal.safeParse(body).data?.message ?? `status ${String(error.code)}`;
        throw new ApiFailure(`Kubernetes refused the runner: ${message}`, error.code);
      }
      throw new ApiFailure(`No Kubernetes API server answers at ${server} (${codeOf(error) ?? messageOf(error)}).`);
    }
  }

  private load(): NonNullable<typeof this.loaded> {
    if (this.loaded) return this.loaded;
    const kube = readKubeconfig(this.config.kubeconfig ?? process.env.KUBECONFIG);
    const server = kube.getCurrentCluster()?.server.replace(/\/$/, "");
    if (server === undefined) throw new ApiFailure("The runner's kubeconfig has no current context.");
    const client = createConfiguration({
      baseServer: new ServerConfiguration(server, {}),
      authMethods: { default: kube },
      promiseMiddleware: [
        {
          pre: (request) => {
            request.setSignal(AbortSignal.timeout(this.patienceMs));
            return Promise.resolve(request);
          },
          post: (response) => Promise.resolve(response),
        },
      ],
    });
    return (this.loaded = { kube, server, client });
  }
}

/** The library's own default would go on to ~/.kube/config, and start pods in whichever cluster was last used. */
function readKubeconfig(file: string | undefined): KubeConfig {
  const kube = new KubeConfig();
  if (file) {
    try {
      kube.loadFromFile(file);
    } catch (error) {
      // A parser's message quotes the file, which holds credentials.
      throw new ApiFailure(`The kubeconfig ${file} cannot be read (${codeOf(error) ?? "it is not valid"}).`);
    }
  } else if (process.env.KUBERNETES_SERVICE_HOST) {
    kube.loadFromCluster();
  } else {
    throw new ApiFailure("This runner is not in a cluster.\nNext: set runner.kubernetes.kubeconfig");
  }
  return kube;
}

function ifNotFound(error: unknown): undefined {
  if (error instanceof ApiFailure && error.code === 404) return undefined;
  throw error;
}
