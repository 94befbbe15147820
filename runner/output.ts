import { StringDecoder } from "node:string_decoder";
import { count, plain } from "../proto/text.js";
import { Stop, type Exec } from "./sandbox/sandbox.js";
import { withoutFirstWord, withoutLastWord } from "./words.js";

/** The start and end of a text of any length, in constant memory. */
export class Excerpt {
  private head = "";
  private tail = "";
  private length = 0;

  constructor(private readonly most: number) {}

  add(text: string): void {
    if (this.head.length < this.most) this.head += text.slice(0, this.most - this.head.length);
    this.tail = (text.length >= this.most ? text : this.tail + text).slice(-this.most);
    this.length += text.length;
  }

  /** A failure's cause is usually near the end, so the end gets most of the room. */
  text(most = this.most): string {
    if (this.length <= most) return plain(this.head);
    const start = Math.floor(most / 4);
    const [head, tail] = [withoutLastWord(this.head.slice(0, start)), withoutFirstWord(this.tail.slice(start - most))];
    const gap = `\n[${count(this.length - head.length - tail.length, "character")} left out]\n`;
    return plain(head) + gap + plain(tail);
  }

  end(): string {
    return plain(this.length > this.most ? withoutFirstWord(this.tail) : this.tail);
  }
}

/** Decodes a program's output for `listener`, and stops the program at the output limit. */
export function asText(
  limitMb: number,
  listener: (stream: "stdout" | "stderr", text: string) => void,
): Exec["onOutput"] {
  const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  let size = 0;
  return (stream, chunk) => {
    size += chunk.length;
    if (size > limitMb * 2 ** 20) {
      throw new Stop(
        "limit_exceeded",
        `A program in the sandbox printed more than ${String(limitMb)} MB (sandbox.output_mb).`,
      );
    }
    listener(stream, decoders[stream].write(chunk));
  };
}
