import { Failure } from "../../proto/status.js";
import { variable } from "../home.js";

const VARIABLE = "COUNTERSIGN_RUNNER_TOKEN";

/** A runner's token that an installer made before there was a server to ask. */
export function givenRunnerToken(): string {
  const token = variable(VARIABLE);
  if (token !== undefined && /^cst_2_[\w-]{43}$/.test(token)) return token;
  throw new Failure(
    "needs_context",
    `${VARIABLE} must be cst_2_ and then 43 random letters, digits, dashes or underscores.\nNext: make one with: echo cst_2_$(openssl rand -hex 22 | cut -c 2-)`,
  );
}
