// JavaScript tries one way through a regular expression after another, which for the glob `*a*a*a*a*a*a*b` and a name
// of many `a`s takes hours. This follows all ways at once, so its time is at most the glob's length times the path's.
// It knows only the forms that picomatch writes.

/** From the positions in the text at which a part may start, to those at which it may end. Both ascend. */
type Step = (text: string, starts: number[]) => number[];

const LOOKAHEAD = /\(\?[!=](?:[^()]|\([^()]*\))*\)/.source;
const CHARACTER = /\[(?:\\.|[^\\\]])*\]|\\.|[^()|]/.source;
/** `*` and `**`. Each takes one character at a time. */
const WILDCARD = String.raw`(?:\[\^\\?/\]|\(\?:${LOOKAHEAD}\.\))\*\?`;
const TOKEN = new RegExp(
  String.raw`(?<wildcard>${WILDCARD})|(?<fixed>(?:(?!${WILDCARD})(?:${LOOKAHEAD}|${CHARACTER}))+)|\((?:\?:)?|\)\??|\|`,
  "gs",
);

/** For an expression that starts with `^`. */
export function linearTest({ source, flags }: RegExp): (text: string) => boolean {
  const tokens = [...source.matchAll(TOKEN)].reverse();
  const sticky = (part: string): RegExp => new RegExp(part, `${flags}y`);

  function group(): Step {
    let steps: Step[] = [];
    const choices = [steps];
    for (let token = tokens.pop(); token && token[0] !== ")"; token = tokens.pop()) {
      const { wildcard, fixed } = token.groups ?? {};
      if (wildcard) steps.push(anyPrefixOf(sticky(wildcard.slice(0, -1))));
      else if (fixed) steps.push(exactly(sticky(fixed)));
      else if (token[0].startsWith("(")) steps.push(group());
      else choices.push((steps = []));
      // `)?` has added a choice that is empty.
      if (token[0] === ")?") break;
    }
    return anyOf(choices);
  }

  const whole = group();
  return (text) => whole(text, [0]).length > 0;
}

function exactly(part: RegExp): Step {
  return (text, starts) => {
    const ends: number[] = [];
    for (part.lastIndex of starts) if (part.test(text)) ends.push(part.lastIndex);
    return ends;
  };
}

function anyPrefixOf(greedy: RegExp): Step {
  return (text, starts) => {
    const ends: number[] = [];
    for (const start of starts) {
      // The run from an earlier start has covered this one's.
      if (start <= (ends.at(-1) ?? -1)) continue;
      greedy.lastIndex = start;
      greedy.test(text);
      for (let end = start; end <= greedy.lastIndex; end++) ends.push(end);
    }
    return ends;
  };
}

function anyOf(choices: Step[][]): Step {
  return (text, starts) => {
    const reached = choices
      .map((steps) => steps.reduce((at, step) => (at.length > 0 ? step(text, at) : at), starts))
      .filter((ends) => ends.length > 0);
    return reached.length > 1 ? [...new Set(reached.flat())].sort((a, b) => a - b) : (reached[0] ?? []);
  };
}
