import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";

const FOLDERS = ["proto", "git", "control-plane", "runner", "worker-image", "cli", "client", "console"];
const MAY_IMPORT = {
  proto: [],
  git: ["proto"],
  "control-plane": ["proto", "git"],
  runner: ["proto", "git"],
  "worker-image": ["proto"],
  cli: ["proto", "git"],
  client: ["proto"],
  console: ["proto"],
};
/** The only commands that run on a server. Nothing may import them but lazily. */
const SERVER_COMMANDS = [
  "cli/commands/serve.ts",
  "cli/commands/runner.ts",
  "cli/health/offline.ts",
  "cli/admin/config.ts",
  "cli/admin/migrate.ts",
  "cli/admin/restore.ts",
];

/** Covers `import()` too, which no-restricted-imports does not. */
function importRules(folder, allowed) {
  const banned = [...FOLDERS, "test", "scripts"].filter((other) => other !== folder && !allowed.includes(other));
  const source = `[source.value=/^(\\.\\.\\u002F)+(${banned.join("|")})\\u002F/]`;
  return {
    "no-restricted-syntax": [
      "error",
      {
        selector: `:matches(ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration)${source}`,
        message: `${folder}/ may import only: ${allowed.join(", ") || "itself"}.`,
      },
      ...(folder === "cli"
        ? [
            {
              selector:
                "ImportDeclaration[importKind='value'][source.value=/^\\..*\\u002F(serve|runner|offline)\\.js$/]:not([source.value=/runner\\u002F/])",
              message: "Load server commands with import().",
            },
          ]
        : []),
    ],
  };
}

export default defineConfig(
  { ignores: ["dist/", ".tools/", "control-plane/prisma/generated/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { curly: ["error", "multi-line"] } },
  { files: ["test/**/*.ts"], extends: [tseslint.configs.recommended] },
  {
    files: FOLDERS.map((folder) => `${folder}/**/*.{ts,tsx}`),
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-unused-vars": ["error", { ignoreUsingDeclarations: true }],
    },
  },
  FOLDERS.map((folder) => ({ files: [`${folder}/**/*.{ts,tsx}`], rules: importRules(folder, MAY_IMPORT[folder]) })),
  {
    files: ["console/**/*.{ts,tsx}"],
    // An event's handler reads best as one expression.
    rules: { "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }] },
  },
  {
    files: ["runner/sandbox/kubernetes/*.ts"],
    // The client library declares plain data as classes, and has no constructor that takes any.
    rules: {
      "@typescript-eslint/no-unsafe-class-instance-assignment": "off",
      "@typescript-eslint/no-misused-spread": "off",
    },
  },
  { files: ["test/bench/console.mjs"], languageOptions: { globals: globals.browser } },
  { files: SERVER_COMMANDS, rules: importRules("cli", [...MAY_IMPORT.cli, "control-plane", "runner"]) },
);
