// All that `import ... from "countersign"` gives. Whatever is named here, or in types.ts, stays in every later release.
export { Failure } from "../proto/status.js";
export { connect, type Connection, type Countersign, type Watching } from "./countersign.js";
export type * from "./types.js";
