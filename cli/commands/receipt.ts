import { writeFile } from "node:fs/promises";
import { Envelope } from "../../proto/receipt-envelope.js";
import { Failure, messageOf } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { connect } from "../connect.js";
import { ok, type Options, type Report } from "../output.js";

/** DSSE's readers skip fields that they do not know, so what `--json` prints is an envelope too. */
export async function receipt(prefix: string, options: Options & { output?: string }): Promise<Report> {
  const envelope = await (await connect(options)).get(taskPath(prefix, "/receipt"), Envelope);
  const text = JSON.stringify(envelope, null, 2);
  const { output = "-" } = options;
  if (output === "-") return { ...ok("To read it and check it: countersign verify FILE", envelope), text };
  await writeFile(output, `${text}\n`).catch((error: unknown) => {
    throw new Failure("needs_context", `Cannot write ${output}: ${messageOf(error)}.\nNext: give another --output`);
  });
  return ok(`Wrote the receipt to ${output}.`, envelope);
}
