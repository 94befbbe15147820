import { existsSync, realpathSync, statSync } from "node:fs";
import { looksLikeSecret } from "../../git/secrets.js";
import { toRaw } from "../../proto/path.js";
import { messageOf } from "../../proto/status.js";
import { TaskView } from "../../proto/task.js";
import { listSome, visible } from "../../proto/text.js";
import { ask } from "../commands/kinds.js";
import { loadConfig } from "../config.js";
import { remotePlace } from "../connect.js";
import type { Options } from "../output.js";
import { cost } from "../render/task.js";

/** Claude Code shows a `reason` and calls no model. With only a `systemMessage`, it shows that and goes on. */
type HookOutput = { decision: "block"; reason: string } | { systemMessage: string };

/**
 * Whoever declares a fingerprint is never taken for a person. No model leads here, so none can decide the mode; a rule
 * that requires Max still refuses the question.
 */
const AS_AGENT = { fingerprint: "claude-code:hook:default", mode: "lite", json: true } as const;

/** Undefined if the name is no route's. */
export async function answerPrompt(
  { route, question, cwd }: { route: string; question: string; cwd: string },
  { config, server }: Options,
): Promise<HookOutput | undefined> {
  // A team's routes are known only to its server.
  let known = false;
  try {
    process.chdir(cwd);
    if (remotePlace({ server }) === undefined) {
      known = Object.hasOwn((await loadConfig(config)).config.routes, route);
      if (!known) return undefined;
    }
    const { attach, others } = mentionsIn(question);
    const { document, text } = await ask(route, question, { ...AS_AGENT, config, server, attach });
    const task = TaskView.parse(document);
    const reason = task.status === "ok" ? text : `No answer: ${visible(task.message)}`;
    const footer = [
      `${route}, ${cost(task)}, Countersign task ${task.id}`,
      attach.length > 0 && `attached: ${listSome(attach)}`,
      others.length > 0 && `not attached, being no file: ${listSome(others)}`,
    ];
    return { decision: "block", reason: `${reason}\n\n(${visible(footer.filter(Boolean).join("; "))})` };
  } catch (error) {
    const message = visible(messageOf(error));
    if (!known && message.startsWith(`Unknown route "${route}"`)) return undefined;
    // A question for a cheap model must not fall to a dear one.
    if (known) return { decision: "block", reason: `No answer from ${route}: ${message}` };
    return { systemMessage: `Countersign did not take @${route}: ${message}` };
  }
}

function mentionsIn(question: string): { attach: string[]; others: string[] } {
  const paths = [...question.matchAll(/(?<!\S)@(?:"([^"]+)"|([^\s#]*[^\s#.,;:!?)]))/g)].map(
    ([, quoted, bare]) => quoted ?? bare ?? "",
  );
  const attach = paths.filter((path) => path !== "-" && existsSync(path) && statSync(path).isFile());
  const secret = attach.find((path) => looksLikeSecret(toRaw(path), Buffer.from(realpathSync(path))));
  if (secret) {
    throw new Error(`${secret} looks like a secret, so nothing was sent. To insist: countersign ask --attach`);
  }
  return { attach, others: paths.filter((path) => !attach.includes(path)) };
}
