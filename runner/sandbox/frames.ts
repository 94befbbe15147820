import { ByteReader, type Bytes } from "../../proto/streams.js";

/**
 * Splits Docker's attach or exec stream, in which eight bytes name each frame's stream and length.
 * dockerode's own `demuxStream` ignores back-pressure and never passes on the end.
 */
export async function* demultiplex(source: Bytes): AsyncGenerator<["stdout" | "stderr", Buffer]> {
  const reader = new ByteReader(source);
  while (!(await reader.atEnd())) {
    const header = await reader.read(8);
    const stream = header[0] === 1 ? "stdout" : "stderr";
    for await (const chunk of reader.chunks(header.readUInt32BE(4))) yield [stream, chunk];
  }
}
