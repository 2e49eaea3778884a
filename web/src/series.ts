/** The kind of the recipe `series`. The Python is in protoserve/kinds/stretches.py and results/stretch_pieces.py. */

import { Tensor } from "onnxruntime-web";
import type { Graph, Slots } from "./graph.js";
import { argmax, clip, columnSums, contest, range, rounded, sum } from "./numbers.js";
import { traitOf, traitWords } from "./traits.js";
import {
  type Evidence,
  type Kind,
  type Prototype,
  ProtoserveError,
  type Reading,
  type Span,
  type Trait,
} from "./types.js";

export interface SeriesSpec {
  max_length: number;
  channels: string[];
  mean: number[];
  std: number[];
  fs: number | null;
  lowest_traits: number[][];
  highest_traits: number[][];
  trait_slack: number[][];
  windows: { fs: number } | null;
}

const FURTHEST_STDS = 100;
const MOST_PIECES = 6;
const TINY = 1e-3;
const SLOW_STEPS = 4;
const COARSEST_DIGIT = 0.05;
const EQUAL_TO_ONE_APART = 3;

const isList = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || ArrayBuffer.isView(value);
const isSample = (value: unknown): boolean =>
  value === null || (typeof value === "number" && !(Math.abs(value) >= 1e30));

/** Of the values that are not NaN. */
function mean(values: number[]): number {
  const known = values.filter((value) => !Number.isNaN(value));
  return sum(known) / Math.max(known.length, 1);
}

/** Of samples that equal the one before, less as many as rounding accounts for. */
function stuckShare(changes: number[]): number {
  const sizes = changes.filter((change) => !Number.isNaN(change)).map(Math.abs);
  const digit = sizes.reduce((least, size) => (size > 0 && size < least ? size : least), Infinity);
  const oneApart = sizes.map((size) => Number(size > 0 && size < 1.5 * digit && digit < COARSEST_DIGIT));
  return Math.max(mean(sizes.map((size) => Number(size === 0))) - EQUAL_TO_ONE_APART * mean(oneApart), 0);
}

/** Level, spread, roughness at two scales and the share of stuck samples, each as its least and its most. */
function traitsOf(samples: number[]): number[][] {
  const changes = (steps: number): number[] => samples.slice(steps).map((value, i) => value - samples[i]);
  const size = (values: number[]): number => Math.sqrt(mean(values.map((value) => value ** 2)));
  const level = mean(samples);
  const spread = size(samples.map((value) => value - level)) + TINY;
  const roughness = [1, SLOW_STEPS].map((steps) => Math.log(size(changes(steps)) / spread + TINY));
  const equalShare = mean(changes(1).map((change) => (Number.isNaN(change) ? NaN : Number(change === 0))));
  const certain = [level, Math.log(spread), ...roughness].map((value) => [value, value]);
  return [...certain, [stuckShare(changes(1)), equalShare]];
}

/** The slots of each piece, with the one that is shown for it. The strongest match that is left gathers those that lie on it. */
function gathered(
  { logits, contributions, weights, places, traits, similarities }: Slots,
  against?: number,
): { members: number[]; shown: number }[] {
  const [label, rival] = contest(logits, against);
  const support = (slot: number): number => contributions[slot][label] - contributions[slot][rival];
  const middle = (slot: number): number => (places[slot][0] + places[slot][1]) / 2;
  const radius = (slot: number): number => (places[slot][1] - places[slot][0]) / 2;
  let left = range(weights.length).filter((slot) => weights[slot] > 0);
  const pieces = [];
  while (pieces.length < MOST_PIECES && left.some(support)) {
    const seed = left[argmax(left.map((slot) => Math.abs(support(slot))))];
    const liesOnIt = (slot: number): boolean =>
      places[slot][2] === places[seed][2] &&
      traits[slot] === traits[seed] &&
      Math.abs(middle(slot) - middle(seed)) <= Math.max(radius(slot), radius(seed));
    const members = left.filter(liesOnIt);
    const way = sum(members.map(support)) < 0 ? -1 : 1;
    const merit = (slot: number): number =>
      traits[slot] ? Number(way * support(slot) > 0) * similarities[slot][0] : way * support(slot);
    pieces.push({ members, shown: members[argmax(members.map(merit))] });
    left = left.filter((slot) => !liesOnIt(slot));
  }
  return pieces;
}

export class TimeSeries implements Kind {
  constructor(
    private readonly spec: SeriesSpec,
    private readonly graph: Graph,
    private readonly prototypes: Prototype[],
  ) {}

  async read(input: unknown, against?: number): Promise<Reading> {
    const { mean: means, std, max_length: most } = this.spec;
    const channels = this.channelsOf(input);
    const length = clip(channels[0].length, 2, most);
    const samples = channels.map((values, channel) =>
      range(length).map((time) =>
        Math.fround(clip(((values[time] ?? NaN) - means[channel]) / std[channel], -FURTHEST_STDS, FURTHEST_STDS)),
      ),
    );
    const shape = [1, channels.length, length];
    const slots = await this.graph.run({
      samples: new Tensor(
        "float32",
        Float32Array.from(samples.flat(), (value) => value || 0),
        shape,
      ),
      present: new Tensor(
        "bool",
        Uint8Array.from(samples.flat(), (value) => Number(!Number.isNaN(value))),
        shape,
      ),
    });
    const { logits, bias, weights, similarities } = slots;
    const pieces = gathered(slots, against).map(({ members, shown }) => ({
      weight: sum(members.map((slot) => weights[slot])),
      contribution: columnSums(
        members.map((slot) => slots.contributions[slot]),
        bias.length,
      ),
      spans: [this.spanOf(slots.places[shown])],
      links: [{ prototype: this.prototypes[shown], similarity: similarities[shown][0] }],
      trait: this.traitOf(slots, shown),
    }));
    const typicality =
      slots.typicality ??
      sum(weights.map((weight, slot) => weight * clip(similarities[slot][0], 0, 1))) / Math.max(sum(weights), 1e-9);
    return {
      logits,
      bias,
      pieces,
      familiarity: typicality * this.plainness(samples),
      truncated: channels[0].length > most,
    };
  }

  subject(piece: Evidence, _: unknown, example: Prototype | undefined): string {
    const [{ start, end, channel, start_s: from = 0, end_s: to }] = piece.spans;
    const usualStd = this.spec.std[range(this.spec.std.length).findIndex((place) => this.nameOf(place) === channel)];
    const trait = traitWords(piece, usualStd);
    if (trait) return `how ${channel ?? "the series"} ${trait}${example ? `, as in ${example.references[0]}` : ""}`;
    const likeness = example ? `, like a stretch of ${example.label} from training (${example.references[0]})` : "";
    if (to === undefined) return `samples ${start}–${end - 1}${channel ? ` of ${channel}` : ""}${likeness}`;
    const decimals = Math.max(2 - Math.ceil(Math.log10(Math.max(to - from, 1e-6))), 0);
    return `${channel ?? "the series"} from ${from.toFixed(decimals)} to ${to.toFixed(decimals)} s${likeness}`;
  }

  absence(rival: string): string {
    return `how little of it is like ${rival}`;
  }

  private channelsOf(input: unknown): (number | null)[][] {
    const { channels: names, mean: means } = this.spec;
    const byName = (name: string): unknown => (input as Record<string, unknown> | null)?.[name];
    const lists = isList(input) ? (isList(input[0]) ? Array.from(input) : [input]) : names.map(byName);
    const channels = lists.filter(isList).map((values) => Array.from(values));
    const isWhole =
      channels.length === means.length && channels.every((values) => values.length === channels[0].length);
    if (!isWhole || !channels[0].length || !channels.every((values) => values.every(isSample))) {
      const wanted = names.length ? `the channels ${names.join(", ")}` : `${means.length} channel(s)`;
      throw new ProtoserveError(`this model takes ${wanted}, each a list of numbers of one length.`);
    }
    if (!channels.flat().some(Number.isFinite))
      throw new ProtoserveError("the series has no sample. Fill it in first.");
    return channels as (number | null)[][];
  }

  private nameOf(place: number): string | undefined {
    const { channels, mean: means } = this.spec;
    return channels[place] ?? (means.length > 1 ? `channel ${place + 1}` : undefined);
  }

  private traitOf({ traits, measures, places }: Slots, slot: number): Trait | undefined {
    const { mean: means, std, fs, windows } = this.spec;
    const channel = places[slot][2];
    if (!traits[slot]) return undefined;
    return traitOf(traits[slot], measures[channel], means[channel], std[channel], windows?.fs ?? fs);
  }

  private spanOf([start, end, place]: number[]): Span {
    const { fs } = this.spec;
    const channel = this.nameOf(place);
    return {
      start,
      end,
      ...(channel && { channel }),
      ...(fs && { start_s: rounded(start / fs, 5), end_s: rounded(end / fs, 5) }),
    };
  }

  private plainness(samples: number[][]): number {
    const { lowest_traits: lowest, highest_traits: highest, trait_slack: slack } = this.spec;
    const beyond = samples.flatMap((values, channel) =>
      traitsOf(values).map(
        ([least, most], trait) =>
          Math.max(lowest[channel][trait] - most, least - highest[channel][trait], 0) / slack[channel][trait],
      ),
    );
    return Math.exp(-(Math.max(...beyond) ** 2));
  }
}
