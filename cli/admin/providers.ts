import { PauseList } from "../../proto/api.js";
import { Name } from "../../proto/fields.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { ok, type Options, type Report } from "../output.js";

export async function resume(provider: string, options: Options): Promise<Report> {
  const name = parseFlag("The provider", Name, provider);
  const reply = await (await connect(options)).post(`/providers/${name}/resume`, {}, PauseList);
  return ok(`The provider "${name}" is open to calls.`, reply);
}
