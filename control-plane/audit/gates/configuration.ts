import { firstDifference, lineOf, significantLines, type Edit, type Line } from "../edit.js";
import { anyOf } from "../markers.js";
import { hasTestName, nameOf } from "../paths.js";
import { quoted, type Report } from "../report.js";
import type { Reach } from "./reach.js";
import { auditDeclared } from "./dependencies.js";
import { isMakefile, linesBehind, parseMakefile } from "./make.js";
import { settingsOf } from "./settings.js";

// Changes to what the gates run, and to how they run it.

/** Files that hold nothing but settings of a runner, a checker or CI. */
const CONFIGURATION = anyOf(
  /(^|\/)(jest|vitest|vite|playwright|cypress|karma|ava|babel|eslint|prettier|stylelint|wdio)\.(config|conf|workspace|setup)\.[\w.]{1,20}$/,
  /(^|\/)\.(mocharc|nycrc|c8rc|taprc|babelrc|swcrc|eslintrc|eslintignore|prettierrc|prettierignore|oxlintrc|yarnrc|pnpmfile)(\.\w{1,6})?$/,
  /(^|\/)([tj]sconfig(\.[\w.-]{1,40})?\.json|(biome|deno)\.jsonc?|bunfig\.toml|mocha\.opts|jasmine\.json|\.npmrc|setupTests\.\w{2,3}|(turbo|nx)\.json|pnpm-workspace\.yaml)$/,
  /(^|\/)\.?(pytest\.(ini|toml)|tox\.ini|noxfile\.py|coveragerc|flake8|pylintrc|mypy\.ini|ruff\.toml|pyrightconfig\.json|bandit|pip\.conf|uv\.toml)$/,
  /(^|\/)(\.golangci\.\w{3,4}|staticcheck\.conf|go\.(work|env)|\.?(clippy|rustfmt|nextest|deny|tarpaulin)\.toml|rust-toolchain(\.toml)?|\.cargo\/config(\.toml)?)$/,
  /(^|\/)(junit-platform\.properties|testng\.xml|(checkstyle|spotbugs|pmd)[\w-]{0,30}\.xml|gradle\.properties|(gradlew|mvnw)(\.\w{3})?|gradle-wrapper\.\w{3,10})$|(^|\/)\.mvn\//,
  /^\.(github\/(workflows|actions)|circleci|buildkite|husky|githooks|ci|gitea\/workflows)\//,
  /(^|\/)(\.(gitlab-ci|travis|drone|pre-commit-config)\.ya?ml|(azure|bitbucket)-pipelines\.yml|Jenkinsfile|\.?(lefthook|codecov)\.ya?ml|Taskfile\.ya?ml)$/,
);

/** Manifests hold much else, so only these keys count. */
const MANIFESTS = new Map(
  Object.entries({
    "package.json":
      /^(scripts ((pre|post)?(test|lint|check|typecheck|install)|prepare)$|(jest|mocha|ava|tap|nyc|c8|vitest|babel|eslintConfig|eslintIgnore|prettier|xo|standard|husky|lint-staged|workspaces|imports|config)\b)/,
    "pyproject.toml":
      /^tool (pytest|coverage|ruff|mypy|pyright|pylint|flake8|black|isort|tox|bandit|poe|hatch envs|pdm scripts)\b|pytest11/,
    "setup.cfg": /^(tool:pytest|coverage:|flake8|mypy|pylint|pycodestyle|aliases|tox:)|pytest11/,
    "Cargo.toml":
      /^(test|bin|lints|profile (test|dev)|features default|workspace (members|default-members|exclude|lints)|lib (test|doctest|harness|path)|package (autotests|build))\b/,
    "pom.xml":
      /^project (build|profiles|modules|properties \S{0,60}?([sS]kip|[tT]est|surefire|argLine|[gG]roups|jacoco))/,
    Pipfile: /^scripts/,
  }),
);

/** Build scripts are programs. Their lines count unless they only state a version, a description or a dependency. */
const BUILD_SCRIPT = /^((build|settings)\.gradle(\.kts)?)$/;
const INERT = /^(version|group|description)\b|^(test)?([iI]mplementation|api|[cC]ompileOnly|[rR]untimeOnly)\b/;

export async function auditConfiguration(edit: Edit, reach: Reach, report: Report): Promise<void> {
  const { path, before, after } = edit;
  const name = nameOf(path);
  const compare = (linesOf: (text: string | undefined) => Line[], what: string): void => {
    const line = firstDifference(linesOf(before), linesOf(after));
    if (line !== undefined) {
      report.add("gate_config", path, line, `${after === undefined ? "is deleted, and held" : "changes"} ${what}`);
    }
  };

  if (MANIFESTS.has(name)) await auditManifest(edit, reach, report);
  else if (isMakefile(path) || reach.targets.has(path)) {
    const targets = [...(reach.targets.get(path) ?? []), ...(before === undefined ? [] : ["test", "check", "lint"])];
    const included = path.endsWith(".mk") && reach.targets.size > 0;
    compare(
      (text) =>
        included ? significantLines(text) : targets.length > 0 ? linesBehind(parseMakefile(text), targets) : [],
      "what a checking target runs",
    );
  } else if (BUILD_SCRIPT.test(name)) {
    compare(
      (text) => significantLines(text).filter((line) => !INERT.test(line.text)),
      "how the project is built and tested",
    );
  } else if (path.search(CONFIGURATION) !== -1) compare(significantLines, "settings of the tests, the checkers or CI");
  else if (reach.files.has(path)) {
    // A test that is run as a script may gain tests, but must still start them and report their result.
    const matters = ({ text }: Line): boolean => !hasTestName(path) || /\bmain\(|\bexit(Code|\()/.test(text);
    compare((text) => significantLines(text).filter(matters), "something that a gate runs");
  }
}

async function auditManifest(edit: Edit, reach: Reach, report: Report): Promise<void> {
  const { path, before, after } = edit;
  const [old, now] = [await settingsOf(path, before), await settingsOf(path, after)];
  auditDeclared(edit, old, now, report);
  const scripts = reach.scripts.get(path);
  const matters = (key: string): boolean =>
    MANIFESTS.get(nameOf(path))?.test(key) === true ||
    (key.startsWith("scripts ") && scripts?.has(key.slice(8)) === true);
  // A plug-in's version is not how it is set.
  const shown = (value: unknown): string | undefined =>
    JSON.stringify(value, (key, inner: unknown) => (key === "version" ? undefined : inner));
  const changed = [...new Set([...now.keys(), ...old.keys()])].filter(
    (key) => matters(key) && !key.endsWith(" version") && shown(old.get(key)) !== shown(now.get(key)),
  );
  changed.forEach((key, index) => {
    const [word, text] = [key.split(" ").at(-1) ?? "", now.has(key) ? after : before];
    const line = index < 50 ? lineOf(text, path.endsWith(".json") ? `"${word}":` : word) : 1;
    report.add(
      "gate_config",
      path,
      line,
      `${now.has(key) ? "sets" : "removes"} ${quoted(key.replaceAll(" ", "."))}, which bears on how checks run`,
    );
  });
}
