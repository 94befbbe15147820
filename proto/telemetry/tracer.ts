import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import {
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  TraceFlags,
  type Attributes,
  type SpanContext,
} from "@opentelemetry/api";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  TraceIdRatioBasedSampler,
  type SpanExporter,
} from "@opentelemetry/sdk-trace-base";
import { packageVersion } from "../package.js";
import { messageOf } from "../status.js";
import type { Log } from "./log.js";
import type { Role } from "./telemetry.js";
import { ROOT_KEY, spanIdOf, traceIdOf } from "./trace-ids.js";
import { readTraceSettings } from "./trace-settings.js";

/** For the last spans. A collector that is down must not hold up a stop. */
const FAREWELL_MS = 3000;

/** Something that happened to a task, and is over. */
export interface Span {
  task: string;
  name: string;
  /** By which other spans name it as their parent. */
  key?: string;
  /** Absent only from the root. */
  parent?: string;
  /** Another task, whose trace this is linked to. */
  causedBy?: string;
  start: Date;
  end: Date;
  /** It is a request to another service. */
  outgoing?: boolean;
  /** The name of how it failed. */
  failure?: string;
  attributes?: Attributes;
}

/** Sends spans over OTLP. Nothing is instrumented, and no context is carried from call to call. */
export class Tracer {
  private readonly provider: BasicTracerProvider;
  private next = { traceId: "", spanId: "" };

  static async open(role: Role, log: Log): Promise<Tracer> {
    const { protocol, ratio } = readTraceSettings(process.env);
    const { OTLPTraceExporter } = await (protocol === "http/json"
      ? import("@opentelemetry/exporter-trace-otlp-http")
      : import("@opentelemetry/exporter-trace-otlp-proto"));
    return new Tracer(role, loggingFailures(new OTLPTraceExporter(), log), ratio);
  }

  private constructor(role: Role, exporter: SpanExporter, ratio: number) {
    const own = { "service.name": `countersign-${role}`, "service.version": packageVersion(), "host.name": hostname() };
    this.provider = new BasicTracerProvider({
      resource: defaultResource()
        .merge(resourceFromAttributes(own))
        .merge(detectResources({ detectors: [envDetector] })),
      sampler: new TraceIdRatioBasedSampler(ratio),
      idGenerator: { generateTraceId: () => this.next.traceId, generateSpanId: () => this.next.spanId },
      spanProcessors: [new BatchSpanProcessor(exporter)],
    });
  }

  record({ task, name, key, parent, causedBy, start, end, outgoing, failure, attributes }: Span): void {
    this.next = contextOf(task, key ?? randomBytes(8).toString("hex"));
    const span = this.provider.getTracer("countersign").startSpan(
      name,
      {
        startTime: start,
        kind: outgoing ? SpanKind.CLIENT : SpanKind.INTERNAL,
        attributes: { "countersign.task": task, "error.type": failure, ...attributes },
        links: causedBy === undefined ? [] : [{ context: contextOf(causedBy, ROOT_KEY) }],
      },
      parent === undefined ? ROOT_CONTEXT : trace.setSpanContext(ROOT_CONTEXT, contextOf(task, parent)),
    );
    if (failure !== undefined) span.setStatus({ code: SpanStatusCode.ERROR, message: failure });
    span.end(end);
  }

  async close(): Promise<void> {
    const sent = this.provider.shutdown().catch(() => undefined);
    await Promise.race([sent, sleep(FAREWELL_MS, undefined, { ref: false })]);
  }
}

function contextOf(task: string, key: string): SpanContext {
  return { traceId: traceIdOf(task), spanId: spanIdOf(task, key), traceFlags: TraceFlags.SAMPLED };
}

/** The SDK says nothing when spans are dropped. */
function loggingFailures(exporter: SpanExporter, log: Log): SpanExporter {
  return {
    export(spans, done) {
      exporter.export(spans, (result) => {
        if (result.error) log.warn({ spans: spans.length }, `Spans were not sent: ${messageOf(result.error)}`);
        done(result);
      });
    },
    shutdown: () => exporter.shutdown(),
  };
}
