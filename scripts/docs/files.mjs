import { readFileSync } from "node:fs";
import { packagePath } from "../../proto/package.ts";
import { keysOf, keyTable } from "./keys.mjs";
import { page, prose } from "./markdown.mjs";

const keysIn = (name) => keysOf(JSON.parse(readFileSync(packagePath("schemas", `${name}.json`), "utf8")));

const NOTATION =
  "`NAME` is a name of your choosing, and `[]` is an item of a list. A duration is seconds, or has a unit, as in `5m`.\n[Writing files](../files.md) has the other spellings.";

/** Batches, schedules and triggers hold a task's keys, which are listed once. */
function isTaskKey() {
  const own = keysIn("task");
  return (key) => own.some(({ name, schema }) => name === key.name && schema.description === key.schema.description);
}

export function tasksPage() {
  return page(
    "Keys of task and batch files",
    "schemas/task.json and schemas/batch.json",
    NOTATION,
    "## Task files",
    "For [`run --task`](../cli.md#task-files).",
    keyTable(keysIn("task")),
    "## Batch files",
    "A [batch](../batches.md), and each of its `tasks`, takes the keys of a task file, and these.",
    keyTable(keysIn("batch"), isTaskKey()),
  );
}

export function policyPage() {
  const about = "[Configuration](../configuration.md#repository-policy) says when this file binds.";
  return sectioned("Keys of `.countersign.yaml`", "policy", about);
}

export function configurationPage() {
  const about = "[Configuration](../configuration.md) has an example, and leads to the page that explains each part.";
  const inTask = isTaskKey();
  return sectioned("Keys of `config.yaml`", "config", about, (key) => key.path.includes(".task.") && inTask(key));
}

/** The plain keys, and then a section for each that has keys below it. */
function sectioned(title, name, about, isElsewhere) {
  const keys = keysIn(name);
  const below = ({ schema, path }) => keysOf(schema, path);
  const nested = keys.filter((key) => below(key).length > 0);
  return page(
    title,
    `schemas/${name}.json`,
    `${about}\n${NOTATION}`,
    keyTable(keys.filter((key) => !nested.includes(key))),
    nested.map((key) => [`## ${key.name}`, prose(key.schema.description), keyTable(below(key), isElsewhere)]),
  );
}
