import { describe, expect, test } from "vitest";
import { BatchFile } from "../../cli/batch/file.js";
import { ServerConfig } from "../../proto/config.js";
import { editorSchema } from "../../proto/editor-schema.js";
import { PolicyFile } from "../../proto/policy.js";
import { TaskInput } from "../../proto/task-spec.js";

const FILES = {
  task: ["A Countersign task", TaskInput],
  batch: ["A Countersign batch", BatchFile],
  policy: ["A repository's Countersign policy (.countersign.yaml)", PolicyFile],
  config: ["A Countersign server's configuration (config.yaml)", ServerConfig],
};

function undescribed(json, path = "") {
  if (typeof json !== "object" || json === null) return [];
  const own = Object.entries(json.properties ?? {}).flatMap(([key, value]) =>
    value.description ? [] : `${path}/${key}`,
  );
  return [...own, ...Object.entries(json).flatMap(([key, value]) => undescribed(value, `${path}/${key}`))];
}

describe.each(Object.entries(FILES))("schemas/%s.json", (kind, [title, schema]) => {
  const json = editorSchema(title, schema);

  test("is current (to write it: npx vitest run test/unit/schemas.test.ts -u)", async () => {
    await expect(`${JSON.stringify(json, null, 2)}\n`).toMatchFileSnapshot(`../../schemas/${kind}.json`);
  });

  test("describes every key", () => expect(undescribed(json)).toEqual([]));
});
