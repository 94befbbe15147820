import { Failure } from "../../proto/status.js";
import { visible } from "../../proto/text.js";
import { isInteractive, type Options } from "../output.js";
import { choose } from "./prompt.js";

export interface Confirming extends Options {
  yes?: boolean;
}

/** Says what is about to be lost, and throws unless a person or --yes agrees. `details` go in the refusal's JSON. */
export async function confirm(loss: string, options: Confirming, details: Failure["details"] = {}): Promise<void> {
  if (options.yes) return;
  if (!isInteractive(options)) {
    throw new Failure("needs_context", `${loss}\nNext: repeat the command with --yes`, details);
  }
  console.log(visible(loss));
  if ((await choose("Go on? (yes/no)", ["yes", "no"])) !== "yes") {
    throw new Failure("cancelled", "Nothing was changed.");
  }
}
