import type { CSRF_HEADER } from "../proto/access.js";

// The console's only way to the server: the public API, with the session's cookie.

const CSRF: typeof CSRF_HEADER = "x-csrf-token";

export class ApiError extends Error {
  /** A `code` of 0 says that no reply came. */
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** Set by the session. */
export const credentials = { csrf: (): Promise<string> => Promise.resolve(""), onRefused: (): void => undefined };

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const response = await fetch(`/v1${path}`, init).catch(() => {
    throw new ApiError(0, "The server cannot be reached.\nNext: check your connection, and try again");
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "/session") credentials.onRefused();
  const problem = (await response.json().catch(() => null)) as { message?: string } | null;
  throw new ApiError(response.status, problem?.message ?? `The server answered HTTP ${String(response.status)}.`);
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return (await request(path, { signal })).json() as Promise<T>;
}

export async function post<T>(path: string, body: object = {}, csrf?: string): Promise<T> {
  const headers = { "content-type": "application/json", [CSRF]: csrf ?? (await credentials.csrf()) };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json() as Promise<T>;
}

/** Leaves out what is empty. */
export function withQuery(path: string, query: Record<string, string | number | boolean | null | undefined>): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}
