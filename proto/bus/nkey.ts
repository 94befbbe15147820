import { createPrivateKey, createPublicKey, hkdfSync, sign } from "node:crypto";

/** What PKCS #8 puts before an Ed25519 seed. */
const PKCS8_PREFIX = Buffer.from("302e020100300506032b657004220420", "hex");
/** The first byte of a user's public key, which makes it begin with U. */
const USER = 20 << 3;
const BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

export interface Nkey {
  publicKey: string;
  sign(nonce: string): string;
}

/**
 * A runner's key for NATS. It follows from the token, so that a runner holds one secret, and not from the hash that the
 * server stores. The `nats` package makes only random keys.
 */
export function nkeyOf(token: string): Nkey {
  const seed = Buffer.from(hkdfSync("sha256", token, "", "countersign/nats_key/v1", 32));
  const key = createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX, seed]), format: "der", type: "pkcs8" });
  const body = [USER, ...createPublicKey(key).export({ format: "der", type: "spki" }).subarray(-32)];
  const sum = crc16(body);
  return {
    publicKey: base32([...body, sum & 0xff, sum >> 8]),
    sign: (nonce) => sign(null, Buffer.from(nonce), key).toString("base64url"),
  };
}

/** As XMODEM has it. */
function crc16(bytes: number[]): number {
  let sum = 0;
  for (const byte of bytes) {
    sum ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) sum = ((sum << 1) ^ (sum & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return sum;
}

/** A key's 35 bytes need no padding. */
function base32(bytes: number[]): string {
  const bits = bytes.map((byte) => byte.toString(2).padStart(8, "0")).join("");
  return bits.replace(/.{5}/g, (group) => BASE32.charAt(parseInt(group, 2)));
}
