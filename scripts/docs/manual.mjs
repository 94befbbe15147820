// Reads the manual as its tests need it: examples, commands and links.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { split } from "shlex";

export const ROOT = join(import.meta.dirname, "../..");

const FENCED = /^ *```(\w*)\n(.*?)^ *```$/gms;
const QUOTED = /'[^']*'|"(?:\\.|[^"\\])*"/.source;
/** Where a command can start: also after `kubectl exec --`, after a Compose service's name, and in `$(`. */
const START = /(?:^|[|;&(] *|\$ |-- |control-plane +)(?:\w+=\S+ +)*/.source;
/** Its words end at a comment, a redirection, an operator, or the end of the quotes that it is in. */
const COMMAND = new RegExp(`${START}countersign((?: +(?:${QUOTED}|[^\\s'"#|&;<>()])+)+)`, "gm");

export function readManual() {
  const pages = readdirSync(join(ROOT, "docs"), { recursive: true }).filter((name) => name.endsWith(".md"));
  return ["README.md", ...pages.sort().map((name) => join("docs", name))].map((path) =>
    parsePage(path, readFileSync(join(ROOT, path), "utf8")),
  );
}

export function parsePage(path, text) {
  const prose = text.replace(FENCED, "");
  const headings = [...prose.matchAll(/^#+ (.*)/gm)].map(([, heading]) => anchorOf(heading));
  return {
    path,
    blocks: [...text.matchAll(FENCED)].map(([, language, source]) => ({ language, source })),
    spans: [...prose.matchAll(/`([^`]+)`/g)].map(([, span]) => span.replaceAll("\n", " ").replaceAll("\\|", "|")),
    quotes: [...prose.matchAll(/^> (.*)/gm)].map(([, quote]) => quote),
    links: [...prose.replace(/`[^`]+`/g, "").matchAll(/\]\(([^)\s]+)\)/g)].map(([, target]) => target),
    anchors: headings.map((anchor, at) => {
      const repeats = headings.slice(0, at).filter((earlier) => earlier === anchor).length;
      return repeats === 0 ? anchor : `${anchor}-${repeats}`;
    }),
  };
}

/** As GitHub makes them. */
function anchorOf(heading) {
  return heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, "")
    .replaceAll(" ", "-");
}

/** The arguments of each `countersign` command in a shell script. */
export function commandsOf(script) {
  return [...script.replace(/ *\\\n */g, " ").matchAll(COMMAND)].map(([, words]) => split(words));
}
