import { readFileSync } from "node:fs";

/** The one example in this language on the manual's API page. */
export function apiExample(language) {
  return new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, "m").exec(readFileSync("docs/api.md", "utf8"))[1];
}
