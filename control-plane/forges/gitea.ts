import type { NewPullRequest, PullRequest } from "./forge.js";
import { GitHub } from "./github.js";

/** Gitea's API follows GitHub's, but for these. */
export class Gitea extends GitHub {
  override create(request: NewPullRequest): Promise<PullRequest> {
    return super.create({ ...request, title: request.draft ? `WIP: ${request.title}` : request.title });
  }

  /** It cannot filter by branch. With the newest first, one that opens meanwhile cannot push another out of sight. */
  protected override listQuery(): Record<string, string> {
    return { limit: "50" };
  }
}
