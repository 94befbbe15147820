/**
 * The commands that people and scripts run all day, by the module that holds them. The build gives them a bundle of
 * their own, a quarter the size of the whole program's, since a script takes time to load even where it is not run.
 */
export const EVERYDAY: Record<string, string[]> = {
  "cli/main.ts": ["--help", "-h", "help", "--version", "-V"],
  "cli/commands/inspect.ts": ["list", "show", "diff", "logs"],
  "cli/commands/run.ts": ["run", "submit", "batch"],
  "cli/commands/decide.ts": ["wait", "approve", "revise", "answer", "rerun", "cancel"],
  "cli/commands/apply.ts": ["apply"],
};
