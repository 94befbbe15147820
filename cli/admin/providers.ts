import { PauseList } from "../../proto/api.js";
import { Name } from "../../proto/fields.js";
import { PauseReason, PauseSeconds, ProviderList } from "../../proto/fleet.js";
import { count } from "../../proto/text.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { ok, type Options, type Report } from "../output.js";
import { renderTable } from "../render/table.js";

export async function list(options: Options): Promise<Report> {
  const { providers } = await (await connect(options, { current: true })).get("/providers", ProviderList);
  if (providers.length === 0) return ok("There is no provider.\nNext: countersign init", { providers });
  const rows = providers.map(({ name, state, in_flight, calls, failures, median_seconds, message }) => [
    name,
    state,
    ...[in_flight, calls, failures].map(String),
    median_seconds === null ? "-" : `${median_seconds.toFixed(1)}s`,
    message,
  ]);
  const text = renderTable([["PROVIDER", "STATE", "IN FLIGHT", "CALLS (1H)", "FAILED", "MEDIAN", ""], ...rows]);
  return { ...ok(`${count(providers.length, "provider")}.`, { providers }), text };
}

export async function pause(typed: string, options: Options & { for?: string; reason?: string }): Promise<Report> {
  const name = parseFlag("The provider", Name, typed);
  const seconds = parseFlag("--for", PauseSeconds.optional(), options.for);
  const reason = parseFlag("--reason", PauseReason.optional(), options.reason);
  const { providers } = await (
    await connect(options)
  ).post(`/providers/${name}/pause`, { seconds, reason }, ProviderList);
  const provider = providers.find((each) => each.name === name);
  return ok(`${provider?.message ?? ""} To end that: countersign admin provider resume ${name}`, { provider });
}

export async function resume(provider: string, options: Options): Promise<Report> {
  const name = parseFlag("The provider", Name, provider);
  const reply = await (await connect(options)).post(`/providers/${name}/resume`, {}, PauseList);
  return ok(`The provider "${name}" is open to calls.`, reply);
}
