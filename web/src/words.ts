/** Tokens into words, and words into the windows that the encoder reads. The Python is in protoserve/kinds/words.py. */

import type { Token } from "./tokens.js";

export type Bounds = [start: number, end: number];

export const UNSPACED = /[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\u{20000}-\u{3ffff}]/u;
const SENTENCE_ENDS = ".!?。！？؟।";

const isMark = (letter = ""): boolean => /\p{M}/u.test(letter);
const isLetter = (letter = ""): boolean => /\p{L}/u.test(letter);
const isSpace = (text: string): boolean => /^\s+$/u.test(text);

function isInAWord(letters: string[], place: number): boolean {
  const letter = letters[place];
  if ("'’".includes(letter)) return isLetter(letters[place - 1]) && isLetter(letters[place + 1]);
  return /[\p{L}\p{N}\p{M}]/u.test(letter) && !UNSPACED.test(letter);
}

/** Each token's word, and each word's bounds. */
export function wordBounds(letters: string[], tokens: Token[]): { words: number[]; bounds: Bounds[] } {
  const bounds: Bounds[] = [];
  const words = tokens.map(({ start, end }) => {
    while (start < end - 1 && isSpace(letters[start])) start++;
    while (isMark(letters[end])) end++;
    const last = bounds.at(-1);
    const continues = last?.[1] === start && start > 0 && isInAWord(letters, start) && isInAWord(letters, start - 1);
    if (last && (start < last[1] || continues)) last[1] = Math.max(end, last[1]);
    else if (last && isSpace(letters.slice(...last).join(""))) bounds[bounds.length - 1] = [start, end];
    else bounds.push([start, end]);
    return bounds.length - 1;
  });
  return { words, bounds };
}

/** The tokens at which windows start, and then their count. Each ends with a sentence if one ends in its last third. */
export function windowStarts(letters: string[], bounds: Bounds[], words: number[], most: number): number[] {
  const cuts = [0];
  for (let first = 0; words.length - first > most;) {
    const left = words.length - first;
    const even = Math.ceil(left / Math.ceil(left / most));
    const limit = first + Math.min(even + Math.floor(even / 6), most);
    const earliest = Math.max(words[limit - Math.floor(even / 3)], words[first]);
    let word = words[limit];
    while (word > earliest && !SENTENCE_ENDS.includes(letters[bounds[word - 1][0]])) word--;
    first = words.indexOf(word > earliest ? word : words[limit], first);
    cuts.push(first);
  }
  return [...cuts, words.length];
}
