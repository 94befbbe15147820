import { print, tell, type Options, type Report } from "../output.js";

export const EXIT_INTERRUPTED = 130;

/** Until it is disposed of, Ctrl-C prints the document's message and ends the command. */
export function onInterrupt(options: Options, describe: () => Report["document"] & { message: string }): Disposable {
  const interrupted = (): void => {
    const document = describe();
    print({ document, text: "" }, options);
    tell(`\n${document.message}`);
    process.exit(EXIT_INTERRUPTED);
  };
  process.on("SIGINT", interrupted);
  return { [Symbol.dispose]: () => process.off("SIGINT", interrupted) };
}
