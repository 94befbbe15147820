import { clip, visible } from "../../proto/text.js";

/** U+2060 WORD JOINER. It has no width, so the text reads the same to a person and differently to a forge. */
const BREAK = "\u2060";

/**
 * The places at which to break what a forge or a CI system would act on. A code fence alone is not enough: titles and
 * commit messages have none, and a squash merge makes a commit message of a description.
 */
const TRIGGERS = [
  // Mentions, and references to issues, merge requests, epics and milestones
  /(?<=@)(?=[\p{L}\p{N}_])/gu,
  /(?<=[#!&%$~]|GH-)(?=\d)/gi,
  // A closing keyword before a tracker's key, as in "Fixes ABC-1"
  /(?<=\b(?:clos|fix|resolv|implement)[a-z]{0,3}:?\s{1,9}(?:issues? )?[a-z]\w{0,30}-)(?=\d)/gi,
  // Links, images and HTML
  /(?<=:)(?=\/\/)|(?<=\bwww)(?=\.)|(?<=\])(?=\()|(?<=<)(?=[a-z!/?])/gi,
  // Orders to CI
  /(?<=\[)(?= ?(?:skip|no|ci|actions)\b)|(?<=\[[^\]\n]{0,30}sk)(?=ip)|(?<=NO)(?=_CI)/gi,
  // Quick actions, a title's orders to git and to forges, and trailers
  /(?<=^[ \t]{0,40})(?=\/|[[(]?(?:draft|wip)[:\])]|(?:fixup|squash|amend)!)/gim,
  /(?<=^[ \t]{0,40}[a-z]{1,20}(?:-[a-z]{1,20}){1,4})(?= ?:)/gim,
  // Fences
  /(?<=``)(?=`)|(?<=~~)(?=~)/g,
];

/** Text that a model, a user or a repository wrote, made fit for a commit message, a title or a code fence. */
export function inert(text: string, length: number): string {
  const lines = clip(text, length).replace(/\r\n?|[\u2028\u2029]/g, "\n");
  const broken = TRIGGERS.reduce((rest, trigger) => rest.replace(trigger, BREAK), visible(lines.toWellFormed()));
  return clip(broken, length);
}
