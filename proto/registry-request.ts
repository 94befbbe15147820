import type { Readable } from "node:stream";
import { ByteReader, readAtMost } from "./streams.js";

/** Only a git fetch has a body. */
export const MAX_REGISTRY_REQUEST_MIB = 8;

/** One that is too long comes back a byte over the limit. Its rest is dropped, since git reads no reply until all is sent. */
export async function readRegistryRequest(request: Readable): Promise<{ body: Buffer; tooLong: boolean }> {
  const limit = MAX_REGISTRY_REQUEST_MIB * 2 ** 20;
  const reader = new ByteReader(request);
  const body = await readAtMost(reader.rest(), limit + 1);
  await reader.drain();
  return { body, tooLong: body.length > limit };
}
