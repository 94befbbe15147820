import http, { type Agent, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import { finished } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Bytes } from "./streams.js";

export interface HttpRequest {
  method: string;
  headers: OutgoingHttpHeaders;
  body?: Buffer | Bytes;
  signal?: AbortSignal;
  agent?: Agent;
}

/**
 * Resolves at the reply's headers. Unlike `fetch` it follows no redirect, decodes nothing, puts no time limit on a
 * quiet stream, and costs a short-lived command nothing to load.
 */
export async function send(url: URL, { body, ...options }: HttpRequest): Promise<IncomingMessage> {
  const transport = url.protocol === "https:" ? (await import("node:https")).default : http;
  return new Promise((resolve, reject) => {
    const request = transport.request(url, options, resolve).on("error", reject);
    if (body === undefined || Buffer.isBuffer(body)) request.end(body);
    else pipeline(body, request).catch(reject);
  });
}

/** By events, since a stream's iterator takes a short command milliseconds to set up. */
export function textOf(reply: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  return new Promise((resolve, reject) => {
    finished(
      reply.on("data", (chunk: Buffer) => chunks.push(chunk)),
      (error) => {
        if (error) reject(error);
        else resolve(Buffer.concat(chunks).toString());
      },
    );
  });
}
