import type { IncomingHttpHeaders } from "node:http";
import type { Limit } from "./pauses.js";
import { speaksOf } from "./protocols/causes.js";
import type { ProviderError } from "./protocols/errors.js";

// Whether a provider turned a call away for its rate or its quota, and until when.

/** Anthropic sends these as 400s. Any looser match would let a worker pause the fleet, by having its words quoted. */
const SPENT_AT_400 = /^(Your credit balance is too low|You have reached your specified)/;
const RESET_HEADER = /^(x|anthropic)-ratelimit-(.+-)?reset(-|$)/;
const SECONDS_PER = { ms: 0.001, s: 1, m: 60, h: 3600 };
const AMOUNT = /([\d.]+) ?(ms|milliseconds?|s|sec(?:ond)?s?|m|min(?:ute)?s?|h|h(?:ou)?rs?)(?![a-z])/g;
const DURATION = `(?:${AMOUNT.source}(?:,? and |,? )?)+`;
const ONLY_DURATION = new RegExp(`^${DURATION}$`);
const TRY_AGAIN = new RegExp(`try again (?:in|after) (${DURATION})`);

/** For an error in the middle of a reply, `status` is 200. */
export function limitOf(status: number, headers: IncomingHttpHeaders, error: ProviderError): Limit | undefined {
  const spent = status === 400 ? SPENT_AT_400.test(error.message) : speaksOf(error, "spent");
  if (status === 200) {
    // The headers were written before the limit was reached.
    const limited = error.status === 429 || /rate_limit|insufficient_quota/.test(error.labels);
    return limited ? { seconds: waitOf({}, error), spent } : undefined;
  }
  if (status === 429) return { seconds: waitOf(headers, error) ?? resetOf(headers), spent };
  return spent && status >= 400 && status <= 403 ? { seconds: waitOf(headers, error), spent } : undefined;
}

/** The wait that the provider asks for, in seconds. */
export function waitOf(headers: IncomingHttpHeaders, error: ProviderError): number | undefined {
  return [
    parseFloat(String(headers["retry-after-ms"])) / 1000,
    secondsUntil(headers["retry-after"]),
    error.waitSeconds,
    secondsUntil(TRY_AGAIN.exec(error.message.toLowerCase())?.[1]),
  ].find(Number.isFinite);
}

/** Until every allowance that is used up is back. If none says that it is, until the first reset. */
function resetOf(headers: IncomingHttpHeaders): number | undefined {
  const resets = Object.keys(headers)
    .filter((name) => RESET_HEADER.test(name))
    .map((name) => ({ seconds: secondsUntil(headers[name]), left: headers[name.replace("reset", "remaining")] }))
    .filter(({ seconds }) => seconds > 0)
    .sort((one, other) => one.seconds - other.seconds);
  return (resets.findLast(({ left }) => left === "0") ?? resets[0])?.seconds;
}

/** Reads seconds, a duration such as `6m0s`, a date, or a Unix time in seconds or milliseconds. Otherwise NaN. */
function secondsUntil(header: string | string[] | undefined): number {
  const text = String(header);
  const now = Date.now() / 1000;
  if (/^[\d.]+$/.test(text)) {
    const number = Number(text);
    return number > 1e12 ? number / 1000 - now : number > 1e9 ? number - now : number;
  }
  if (!ONLY_DURATION.test(text)) return /\d\d:\d\d/.test(text) ? Date.parse(text) / 1000 - now : NaN;
  return [...text.matchAll(AMOUNT)].reduce((sum, [, amount, unit = ""]) => {
    const short = /^m(s|illi)/.test(unit) ? "ms" : unit.charAt(0);
    return sum + Number(amount) * SECONDS_PER[short as keyof typeof SECONDS_PER];
  }, 0);
}
