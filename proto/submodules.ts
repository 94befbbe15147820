import { refusal } from "./status.js";

/** No change there could be sealed, so no model should be paid to make one. */
export function refusePathsInSubmodules(
  allowedPaths: string[] | undefined,
  { submodules }: { submodules: string[] },
  source: "checkout" | "registered" = "checkout",
): void {
  for (const path of allowedPaths ?? []) {
    const submodule = submodules.find((folder) => `${path}/`.startsWith(`${folder}/`));
    if (submodule === undefined) continue;
    throw refusal(
      `The allowed path ${path} is in the submodule ${submodule}, which is a repository of its own.`,
      source === "checkout"
        ? `change into ${submodule}, and run the task there`
        : "countersign repo add its URL, and run the task on that",
    );
  }
}
