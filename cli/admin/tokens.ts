import { TokenReply, TokenRequest } from "../../proto/access.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { ok, type Options, type Report } from "../output.js";

export async function create(name: string, options: Options & { kind: string }): Promise<Report> {
  const request = parseFlag("The name", TokenRequest, { name, kind: options.kind });
  const reply = await (await connect(options)).post("/tokens", request, TokenReply);
  return { ...ok("This token is shown only once.", reply), text: reply.token };
}
