/** The kind of the recipe `text`. The Python is in protoserve/results/word_pieces.py. */

import { Tensor } from "onnxruntime-web";
import { byColumn, columnsOf, joined } from "./columns.js";
import type { Graph } from "./graph.js";
import { withoutIgnored } from "./ignored.js";
import { argmax, clip, columnSums, ranking, sum } from "./numbers.js";
import type { Tokens } from "./tokens.js";
import {
  type Evidence,
  type Kind,
  type Piece,
  type Prototype,
  ProtoserveError,
  type Reading,
  type Span,
} from "./types.js";
import { type Bounds, windowStarts, wordBounds } from "./words.js";

export interface TextSpec {
  max_length: number;
  window_tokens: number;
  tokens_before: number[];
  tokens_after: number[];
  unknown_id: number | null;
  short_words: number;
  length_power: number;
  usual_fragments: number;
  usual_digits: number;
  columns?: string[];
  ignored?: string[];
  emoji?: Record<string, string>;
}

interface Cut {
  ids: number[];
  words: number[];
  bounds: Bounds[];
  cuts: number[];
  truncated: boolean;
}

interface Word {
  contribution: number[];
  weight: number;
  links: Piece["links"];
  /** Of its window, where the graph judges that. */
  typicality: number | undefined;
}

const MOST_CHARACTERS_A_TOKEN = 20;
const MOST_PIECES = 24;
const MOST_WORDS = 3;
const LEAST_CORE = 0.1; // of the text's strongest word
const ALWAYS_CORE = 1;
const NEVER_CORE = 0.02;
const LEAST_NEIGHBOUR = 0.35; // of the piece's strongest word
const DOUBT = 0.3;

const integers = (values: number[]): Tensor =>
  new Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);
const excerpt = (text: unknown, { start, end }: Span): string => Array.from(String(text)).slice(start, end).join("");

function quoted(text: string, most: number): string {
  const letters = Array.from(
    Array.from(text)
      .slice(0, 2 * most)
      .join("")
      .trim()
      .replace(/\s+/gu, " "),
  );
  return letters.length <= most ? `“${letters.join("")}”` : `“${letters.slice(0, most - 1).join("")}…”`;
}

/** The first word, the end and the strongest word of each piece, in the text's order. */
function spansOf(words: Word[]): [number, number, number][] {
  const pulls = words.map(({ contribution }) => argmax(contribution));
  const strengths = words.map(({ contribution }, word) => contribution[pulls[word]]);
  const order = ranking(strengths);
  const least = Math.max(Math.min(LEAST_CORE * strengths[order[0]], ALWAYS_CORE), NEVER_CORE);
  const taken = new Set<number>();
  const spans: [number, number, number][] = [];
  for (const core of order) {
    if (strengths[core] < least || spans.length === MOST_PIECES) break;
    if (taken.has(core)) continue;
    const joining = (word: number): number => (pulls[word] === pulls[core] && !taken.has(word) ? strengths[word] : 0);
    let first = core;
    let end = core + 1;
    while (end - first < MOST_WORDS && Math.max(joining(first - 1), joining(end)) > LEAST_NEIGHBOUR * strengths[core]) {
      if (joining(first - 1) > joining(end)) first--;
      else end++;
    }
    for (let word = first; word < end; word++) taken.add(word);
    spans.push([first, end, core]);
  }
  return spans.sort((a, b) => a[0] - b[0]);
}

function typicalityOf(words: Word[]): number {
  if (words[0].typicality !== undefined) return sum(words.map(({ typicality = 0 }) => typicality)) / words.length;
  const nearness = sum(words.map(({ weight, links }) => weight * clip(links[0].similarity, 0, 1)));
  return nearness / (sum(words.map(({ weight }) => weight)) + DOUBT);
}

export class Text implements Kind {
  constructor(
    private readonly spec: TextSpec,
    private readonly tokens: Tokens,
    private readonly graph: Graph,
    private readonly prototypes: Prototype[],
  ) {}

  async read(input: unknown): Promise<Reading> {
    const columns = columnsOf(input, this.spec.columns ?? []);
    const text = withoutIgnored(joined(columns), this.spec.ignored);
    if (!text.isWellFormed()) throw new ProtoserveError("the text holds a lone surrogate. Send valid Unicode.");
    const cut = this.cut(text);
    const { words, bias } = await this.vote(cut);
    const pieces = spansOf(words).map(([first, end, core]) => ({
      weight: sum(words.slice(first, end).map(({ weight }) => weight)),
      contribution: columnSums(
        words.slice(first, end).map(({ contribution }) => contribution),
        bias.length,
      ),
      spans: byColumn(cut.bounds[first][0], cut.bounds[end - 1][1], columns),
      links: words[core].links,
    }));
    const logits = columnSums([bias, ...words.map(({ contribution }) => contribution)], bias.length);
    return {
      logits,
      bias,
      pieces,
      familiarity: typicalityOf(words) * this.plainness(text, cut),
      truncated: cut.truncated,
    };
  }

  subject({ spans }: Evidence, input: unknown, example: Prototype | undefined): string {
    const columns = columnsOf(input, this.spec.columns ?? []);
    const own = quoted(spans.map((span) => excerpt(columns.get(span.name), span)).join(" "), 100);
    if (!example) return own;
    const words = excerpt(example.input, example.spans[0]);
    const context = words === example.input ? "" : ` in ${quoted(String(example.input), 140)}`;
    return `${own}, like ${quoted(words, 100)}${context}`;
  }

  private cut(text: string): Cut {
    const { max_length: most, window_tokens: window } = this.spec;
    const letters = Array.from(text);
    const every = this.tokens.encode(letters.slice(0, MOST_CHARACTERS_A_TOKEN * most).join(""));
    if (!every.length)
      throw new ProtoserveError("the text is empty, or holds only invisible characters. Fill it in or leave it out.");
    const tokens = every.slice(0, most);
    const { words: all, bounds } = wordBounds(letters, tokens);
    // Of a word such as a key or a web address, only the first tokens are read.
    const longest = tokens.length > window ? Math.max(Math.floor(window / 2), 1) : Infinity;
    const isRead = (_: unknown, token: number): boolean => all[token - longest] !== all[token];
    const words = all.filter(isRead);
    const truncated = every.length > most || letters.length > MOST_CHARACTERS_A_TOKEN * most;
    return {
      ids: tokens.filter(isRead).map(({ id }) => id),
      words,
      bounds,
      cuts: windowStarts(letters, bounds, words, window),
      truncated,
    };
  }

  private async vote({ ids, words: owners, bounds, cuts }: Cut): Promise<{ words: Word[]; bias: number[] }> {
    const { tokens_before: before, tokens_after: after, short_words: short, length_power: power } = this.spec;
    const scale = Math.max(bounds.length / short, 1) ** -power;
    const words: Word[] = [];
    let bias: number[] = [];
    for (let window = 1; window < cuts.length; window++) {
      const elements = [...before, ...ids.slice(cuts[window - 1], cuts[window]), ...after];
      const own = owners.slice(cuts[window - 1], cuts[window]).map((word) => word - owners[cuts[window - 1]]);
      const slots = await this.graph.run({
        elements: integers(elements),
        segments: integers(elements.map(() => 1)),
        words: integers([...before.map(() => -1), ...own, ...after.map(() => -1)]),
      });
      bias = slots.bias;
      for (let word = 0; word <= own[own.length - 1]; word++) {
        words.push({
          contribution: slots.contributions[word].map((value) => value * scale),
          weight: slots.weights[word] * scale,
          links: slots.nearest[word].map((place, link) => ({
            prototype: this.prototypes[place],
            similarity: slots.similarities[word][link],
          })),
          typicality: slots.typicality,
        });
      }
    }
    return { words, bias };
  }

  /** Below 1 for a text with more fragments of words, or more digits, than training had. */
  private plainness(text: string, { ids, words, bounds }: Cut): number {
    const count = (pattern: RegExp): number => text.match(pattern)?.length ?? 0;
    const unknown = ids.filter((id) => id === this.spec.unknown_id).length;
    const letters = Array.from(text);
    const isNamed = (word: number): boolean => letters[bounds[word][0]] in (this.spec.emoji ?? {});
    // The words of an emoji's name are no fragments.
    const tokens = words.filter((word, token) => word !== words[token - 1] || !isNamed(word)).length;
    const fragments = Math.max(tokens - bounds.length - 2 * count(/'/g) + unknown, 0) / (tokens + 2);
    const digits = count(/\p{Nd}/gu) / (count(/[\p{L}\p{N}_]/gu) || 1);
    const factor = (share: number, usual: number): number =>
      usual < 1 ? clip((1 - share) / (1 - usual), 0, 1) ** 2 : 1;
    return factor(fragments, this.spec.usual_fragments) * factor(digits, this.spec.usual_digits);
  }
}
