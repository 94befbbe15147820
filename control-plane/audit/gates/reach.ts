/** What the gates lead to in the snapshot. */
export interface Reach {
  /** The scripts that they run, by package.json. */
  scripts: Map<string, Set<string>>;
  /** The targets that they build, by Makefile. The default one is "". */
  targets: Map<string, string[]>;
  /** Files that they run or are configured by. */
  files: Set<string>;
  /** Python modules that they run with `-m`. */
  modules: Set<string>;
  /** Every other argument, as a path. */
  selectors: string[];
  /** Globs by which their runners find tests. */
  testPatterns: string[];
  /** Folders of the repository that they put on `PATH`. */
  programFolders: Set<string>;
  /** Those that they put on `PYTHONPATH`. */
  moduleFolders: Set<string>;
}
