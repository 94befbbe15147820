import { Failure } from "../../proto/status.js";
import { tell } from "../output.js";
import { ask } from "../terminal/prompt.js";

/** With nobody to ask, each question takes its default. */
export class Questions {
  constructor(readonly asking: boolean) {}

  async confirm(question: string, byDefault: boolean): Promise<boolean> {
    while (this.asking) {
      const answer = await this.line(`${question} [${byDefault ? "Y/n" : "y/N"}]`);
      if (/^(y|yes|n|no)$/i.test(answer)) return /^y/i.test(answer);
      if (answer === "") break;
    }
    return byDefault;
  }

  /** Some of the `choices`, or "none". A wrong answer is not repeated, since it may be a key that was pasted early. */
  async pick(question: string, choices: string[], byDefault: string[]): Promise<string[]> {
    while (this.asking) {
      const answer = await this.line(`${question} [${byDefault.join(", ") || "none"}]`);
      if (answer === "") break;
      const words = answer.toLowerCase().split(/[\s,]+/);
      const picked = words.filter((word) => word !== "none" && word !== "");
      if (picked.every((word) => choices.includes(word))) return picked;
      tell(`Name any of ${choices.join(", ")}, or none.`);
    }
    return byDefault;
  }

  async line(question: string, { hidden = false } = {}): Promise<string> {
    const answer = this.asking ? await ask(question, { hidden }) : "";
    if (answer === undefined) throw cancelled();
    return answer;
  }
}

export function cancelled(): Failure {
  return new Failure("cancelled", "Nothing was changed.");
}

/** The names that a flag gave, less "none". */
export function namesIn(flag: string, given: string[] | undefined, choices: string[]): string[] | undefined {
  const names = given?.flatMap((name) => name.split(",")).filter((name) => name !== "none");
  if (names?.some((name) => !choices.includes(name))) {
    throw new Failure("needs_context", `${flag} takes any of ${choices.join(", ")}, or none.`);
  }
  return names;
}
