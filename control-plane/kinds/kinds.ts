import { BUILT_IN_KINDS } from "../../proto/built-in-kinds.js";
import type { ServerConfig } from "../../proto/config.js";
import { COUNCIL } from "../../proto/council.js";
import { isHidden } from "../../proto/gate.js";
import { CHANGE, Kind, KindConfig, KindList } from "../../proto/kind.js";
import { refusal } from "../../proto/status.js";
import type { TaskInput } from "../../proto/task-spec.js";
import { compileSchema } from "../answers/schema.js";
import type { Api, Services, Settings } from "../services.js";

function kindsOf({ kinds }: ServerConfig): Map<string, KindConfig> {
  const builtIn = Object.entries(BUILT_IN_KINDS).map(([name, kind]) => [name, KindConfig.parse(kind)] as const);
  return new Map([...builtIn, ...Object.entries(kinds)]);
}

/** Undefined for a plain change. Attached files take the place of a sandbox. */
export function resolveKind({ config, configPath }: Settings, task: TaskInput, attached: boolean): Kind | undefined {
  const name = task.kind?.replace(/^summarize$/, "summarise") ?? CHANGE;
  const kinds = kindsOf(config);
  const kind = kinds.get(name);
  if (!kind && name === COUNCIL) throw refusal("A council is started by itself.\nNext: countersign council");
  if (!kind && name !== CHANGE) {
    const known = [CHANGE, ...kinds.keys()].join(", ");
    throw refusal(`Unknown kind "${name}". Choose one of ${known}, or add it under kinds in ${configPath}.`);
  }
  if (!kind || kind.output === "delta") {
    if (task.schema ?? attached) throw refusal(`A ${name} gives a delta, so it takes no schema and no attachment.`);
    return kind && Kind.parse({ ...kind, name });
  }
  // A hidden one only says what to hide.
  if (!task.gates.every(isHidden)) {
    throw refusal(`The kind ${name} gives an answer, and changes nothing for a gate to check.`);
  }
  if (task.schema && kind.schema) throw refusal(`The kind ${name} has a schema of its own.`);
  const schema = task.schema ?? kind.schema;
  if (schema) compileSchema(schema, task.schema ? "The schema" : `kinds.${name}.schema in ${configPath}`);
  const output = schema ? "answer" : kind.output;
  return Kind.parse({ ...kind, name, schema, output, tools: attached ? "none" : kind.tools });
}

export function kindRoutes(api: Api, { config }: Services): void {
  api.get(
    "/v1/kinds",
    { config: { access: "caller" }, schema: { summary: "The kinds of task", response: { 200: KindList } } },
    () => ({
      kinds: [
        { name: CHANGE, description: "A change to the repository, which must pass its gates", output: "delta" },
        ...[...kindsOf(config)].map(([name, { description = null, output }]) => ({ name, description, output })),
      ],
    }),
  );
}
