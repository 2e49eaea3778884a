/** An explanation as one sentence. The Python is in protoserve/results/sentence.py. */

import { sum } from "./numbers.js";
import type { Evidence, Explanation } from "./types.js";

type Row = Omit<Explanation, "sentence">;

export interface Wording {
  /** No example is named unless it is of the `favoured` class. */
  subject(piece: Evidence, favoured: string): string;
  absence?(rival: string): string;
}

const WORTH_TELLING = 0.25;
const LEAST_RIVALRY = 0.05;
const BIAS = "the model's bias";
const UNFAMILIAR = "This is like nothing in the training data, so do not rely on the answer.";

const percent = (probability: number): string =>
  probability * 100 > 99 ? "over 99%" : `${Math.round(probability * 100)}%`;
const withSupport = ([what, support]: [string, number]): string =>
  `${what} [${support < 0 ? "" : "+"}${support.toFixed(1)}]`;

function reasons(supports: Map<string, number>): string {
  const ranked = [...supports].sort((a, b) => b[1] - a[1]);
  if (!ranked.some(([, support]) => support)) return ", with no evidence for any class";
  const strongest = ranked[0][1];
  const told = ranked.slice(0, 2).filter(([, support], place) => place === 0 || support > WORTH_TELLING * strongest);
  const last = ranked[ranked.length - 1];
  const isOpposed = ranked.length > 1 && last[1] < -WORTH_TELLING * Math.abs(strongest);
  return `, because of ${told.map(withSupport).join(", and of ")}${isOpposed ? `, despite ${withSupport(last)}` : ""}`;
}

function aboutTheLabel(row: Row, rival: string, wording: Wording): string {
  const { label, logits, bias } = row;
  const supports = new Map<string, number>();
  for (const piece of row.evidence) {
    const subject = wording.subject(piece, piece.support >= 0 ? label : rival);
    supports.set(subject, (supports.get(subject) ?? 0) + piece.support);
  }
  const lead = bias[label] - bias[rival];
  const rivalIsMissing = logits[label] - logits[rival] > sum(row.evidence.map(({ support }) => Math.max(support, 0)));
  if (lead <= 0 || !wording.absence) supports.set(BIAS, lead);
  else if (rivalIsMissing) supports.set(wording.absence(rival), lead);
  const isReal =
    "against" in row || Object.keys(bias).length === 2 || Math.abs(logits[rival] - bias[rival]) >= LEAST_RIVALRY;
  return `${label} (${percent(row.probabilities[label])})${isReal ? ` rather than ${rival}` : ""}${reasons(supports)}`;
}

function aboutTheTags({ label, evidence, probabilities }: Row, tags: string[], wording: Wording): string {
  const clauses = [...tags]
    .sort((a, b) => probabilities[b] - probabilities[a])
    .map((tag) => {
      const piece = evidence.find((one) => one.tag === tag);
      const why = piece
        ? reasons(new Map([[wording.subject(piece, tag), piece.support]]))
        : ", from words that each count for little";
      return `${tag} (${percent(probabilities[tag])})${why}`;
    });
  return clauses.join("; ") || `No tag. The nearest is ${label} (${percent(probabilities[label])})`;
}

export function sentenceOf(row: Row, rival: string, wording: Wording): string {
  const sentence = row.tags ? aboutTheTags(row, row.tags, wording) : aboutTheLabel(row, rival, wording);
  return row.unfamiliar ? `${sentence}. ${UNFAMILIAR}` : `${sentence}.`;
}
