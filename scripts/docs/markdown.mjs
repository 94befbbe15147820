export const code = (text) => `\`${text}\``;

export const codes = (texts) => texts.map(code).join(", ");

/** For words that were written for a terminal or a model, in which these characters are not markup. */
export const prose = (text = "") => text.replace(/`[^`]*`|[*<]/g, (found) => (found[0] === "`" ? found : `\\${found}`));

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Nothing if there are no rows. A column that is empty in every row is left out. */
export function table(head, rows) {
  if (rows.length === 0) return undefined;
  const used = (_, column) => rows.some((row) => row[column]);
  const line = (cells) => `| ${cells.map((cell) => (cell || "").replaceAll("|", "\\|")).join(" | ")} |`;
  const [first, ...rest] = [head, ...rows].map((cells) => line(cells.filter(used)));
  return [first, `|${"---|".repeat(head.filter(used).length)}`, ...rest].join("\n");
}

export function page(title, source, ...blocks) {
  const notice = `<!-- Generated from ${source} by \`npm run docs\`. Edit the source, not this page. -->`;
  return `${[notice, `# ${title}`, ...blocks.flat(Infinity).filter(Boolean)].join("\n\n")}\n`;
}
