export type Bytes = AsyncIterable<Buffer> | Iterable<Buffer>;

/** Stops reading at `limit` bytes. Ask for one more than is allowed to learn whether the source was too long. */
export async function readAtMost(source: Bytes, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    chunks.push(chunk);
    size += chunk.length;
    if (size >= limit) break;
  }
  return Buffer.concat(chunks, Math.min(size, limit));
}

/** All of it. Past `limit` bytes it throws what `refuse` makes of the words "over the limit of 8 MiB". */
export async function readWithin(source: Bytes, limit: number, refuse: (over: string) => Error): Promise<Buffer> {
  const bytes = await readAtMost(source, limit + 1);
  if (bytes.length <= limit) return bytes;
  const size = limit < 2 ** 20 ? `${String(limit / 2 ** 10)} KiB` : `${String(limit / 2 ** 20)} MiB`;
  throw refuse(`over the limit of ${size}`);
}

/** Reads a stream by count or by delimiter. It pulls only what it is asked for, so back-pressure holds. */
export class ByteReader {
  private buffered: Buffer = Buffer.alloc(0);
  private readonly source: AsyncIterator<Buffer> | Iterator<Buffer>;

  constructor(source: Bytes) {
    this.source = Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]();
  }

  async atEnd(): Promise<boolean> {
    while (this.buffered.length === 0) {
      const next = await this.source.next();
      if (next.done) return true;
      this.buffered = next.value;
    }
    return false;
  }

  /** What is left of the stream, or its next `most` bytes. */
  async *rest(most = Infinity): AsyncGenerator<Buffer> {
    for (let left = most; left > 0 && !(await this.atEnd());) {
      const chunk = this.take(left);
      left -= chunk.length;
      yield chunk;
    }
  }

  /** Exactly `length` bytes. */
  async *chunks(length: number): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const chunk of this.rest(length)) {
      size += chunk.length;
      yield chunk;
    }
    if (size < length) throw new Error("the stream ended early");
  }

  read(length: number): Promise<Buffer> {
    return readAtMost(this.chunks(length), length);
  }

  /** The bytes before the next `delimiter`, which is consumed. */
  async until(delimiter: number, limit: number): Promise<Buffer> {
    const chunks: Buffer[] = [];
    for (let size = 0; ;) {
      if (await this.atEnd()) throw new Error("the stream ended early");
      const index = this.buffered.indexOf(delimiter);
      const chunk = this.take(index < 0 ? Infinity : index);
      chunks.push(chunk);
      size += chunk.length;
      if (size > limit) throw new Error(`a field is longer than ${String(limit)} bytes`);
      if (index >= 0) break;
    }
    this.take(1);
    return Buffer.concat(chunks);
  }

  async drain(): Promise<void> {
    while (!(await this.atEnd())) this.take(Infinity);
  }

  private take(most: number): Buffer {
    const chunk = this.buffered.subarray(0, most);
    this.buffered = this.buffered.subarray(chunk.length);
    return chunk;
  }
}
