/** Tokens with their places in the text, which the tokenizer library does not give. */

import { Tokenizer } from "@huggingface/tokenizers";
import { ProtoserveError } from "./types.js";

/** Its bounds are half-open, in code points. */
export interface Token {
  id: number;
  start: number;
  end: number;
}

export interface Definition {
  model: { type: string; vocab: Record<string, number>; unk_token: string; continuing_subword_prefix?: string };
  added_tokens: { id: number; content: string }[];
}

const escaped = (text: string): string => text.replace(/[^\w\s]/g, "\\$&");

export class Tokens {
  private readonly library: Tokenizer;
  private readonly vocabulary: Map<string, number>;
  private readonly added: RegExp;

  /** `emoji` has the names by which those that the tokenizer lacks are read. */
  constructor(
    private readonly definition: Definition,
    private readonly emoji: Record<string, string> = {},
  ) {
    const { model, added_tokens: added } = definition;
    if (!["WordPiece", "WordLevel"].includes(model.type)) {
      throw new ProtoserveError(
        `its tokenizer is ${model.type}, and only WordPiece runs here. Train with MiniLM or another BERT, or serve it from Python.`,
      );
    }
    this.library = new Tokenizer({ ...definition, model: { ...model, type: "WordPiece" }, decoder: null }, {});
    this.vocabulary = new Map([
      ...Object.entries(model.vocab),
      ...added.map(({ content, id }) => [content, id] as const),
    ]);
    this.added = new RegExp(`(${added.map(({ content }) => escaped(content)).join("|") || "(?!)"})`);
  }

  encode(text: string): Token[] {
    let offset = 0;
    return text.split(this.added).flatMap((part, place) => {
      const start = offset;
      const letters = Array.from(part);
      offset += letters.length;
      const isAdded = place % 2 === 1;
      return isAdded ? [{ id: this.idOf(part), start, end: offset }] : this.ordinary(letters, start);
    });
  }

  private idOf(token: string): number {
    return this.vocabulary.get(token) ?? this.idOf(this.definition.model.unk_token);
  }

  /** Each letter is normalised alone, so that it is known where each part of the result came from. */
  private ordinary(letters: string[], offset: number): Token[] {
    const { normalizer, pre_tokenizer: splitter } = this.library;
    const spelled = letters.map((letter) => (letter in this.emoji ? ` ${this.emoji[letter]} ` : letter));
    const each = spelled.map((letter) => normalizer?.normalize(letter) ?? letter);
    const origins = each.flatMap((normal, place) => Array<number>(normal.length).fill(offset + place));
    const normal = each.join("");
    const tokens: Token[] = [];
    let cursor = 0;
    for (const word of splitter ? splitter.pre_tokenize(normal) : [normal]) {
      cursor = normal.indexOf(word, cursor);
      for (const [piece, length] of this.pieces(word)) {
        tokens.push({ id: this.idOf(piece), start: origins[cursor], end: origins[cursor + length - 1] + 1 });
        cursor += length;
      }
    }
    return tokens;
  }

  /** Each with the length of the word that it covers. */
  private pieces(word: string): [string, number][] {
    const { type, continuing_subword_prefix: prefix = "" } = this.definition.model;
    const pieces = type === "WordPiece" ? (this.library.model?.encode([word]) ?? []) : [word];
    if (pieces.length === 1) return [[pieces[0], word.length]];
    return pieces.map((piece, place) => [piece, piece.length - (place ? prefix.length : 0)]);
  }
}
