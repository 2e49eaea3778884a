/** A text that is made of several columns. The Python is in protoserve/kinds/_joined.py. */

import { ProtoserveError, type Span } from "./types.js";

/** Texts by their columns' names. The one text of a model with no columns has no name. */
type Columns = Map<string | undefined, string>;

const SEPARATOR = "\n";

/** A lone text is the last column. */
export function columnsOf(input: unknown, names: string[]): Columns {
  if (typeof input === "string") return new Map([[names.at(-1), input]]);
  if (!names.length) throw new ProtoserveError(`this model takes a string, not ${typeof input}.`);
  const given = new Map(Object.entries(input ?? {}));
  const isFit = [...given].every(([name, text]) => names.includes(name) && (text === null || typeof text === "string"));
  if (!isFit) throw new ProtoserveError(`this model takes a string, or strings as ${names.join(", ")}.`);
  return new Map(names.map((name) => [name, String(given.get(name) ?? "")]));
}

export const joined = (columns: Columns): string => [...columns.values()].filter(Boolean).join(SEPARATOR);

/** A span of the joined text. One that runs across two columns becomes two. */
export function byColumn(start: number, end: number, columns: Columns): Span[] {
  const spans: Span[] = [];
  let passed = 0;
  for (const [name, text] of columns) {
    const { length } = Array.from(text);
    if (!length) continue;
    const own = { start: Math.max(start - passed, 0), end: Math.min(end - passed, length) };
    if (own.start < own.end) spans.push(name === undefined ? own : { ...own, name });
    passed += length + SEPARATOR.length;
  }
  return spans;
}
