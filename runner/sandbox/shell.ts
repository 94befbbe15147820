/** The exit status of a process that was ended by SIGKILL. */
export const KILLED = 137;

/** One word, for a shell that reads a single line and holds a newline in `$1`. */
export function quote(word: string): string {
  return `'${word.replace(/['\n]/g, (character) => (character === "'" ? `'\\''` : `'"$1"'`))}'`;
}
