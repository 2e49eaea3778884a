/** Phrases that a model is blind to. The Python is in protoserve/kinds/_ignored.py. */

import { UNSPACED } from "./words.js";

const IN_A_WORD = "[\\p{L}\\p{N}]";
const length = (text: string): number => Array.from(text).length;

/** A phrase begins and ends with a word, in a script that has spaces between them. */
const edge = (letter: string, guard: string): string =>
  new RegExp(IN_A_WORD, "u").test(letter) && !UNSPACED.test(letter) ? guard : "";

function patternOf(phrase: string): string {
  const letters = Array.from(phrase);
  const escaped = phrase.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/['’]/g, "['’]");
  const words = escaped.split(" ").join("\\s+");
  return edge(letters[0], `(?<!${IN_A_WORD})`) + words + edge(letters[letters.length - 1], `(?!${IN_A_WORD})`);
}

/** Spaces take the phrases' place, so offsets count the original text. A text of nothing else is a full stop. */
export function withoutIgnored(text: string, phrases: string[] = []): string {
  if (!phrases.length) return text;
  const longestFirst = [...phrases].sort((a, b) => length(b) - length(a));
  const pattern = new RegExp(longestFirst.map(patternOf).join("|"), "giu");
  const left = text.replace(pattern, (found) => " ".repeat(length(found)));
  return left === text || /[\p{L}\p{N}\p{P}\p{S}]/u.test(left) ? left : `${Array.from(left).slice(0, -1).join("")}.`;
}
