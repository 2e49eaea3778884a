import type { Graph } from "./graph.js";
import { argmax, columnSums, contest, rounded, sum } from "./numbers.js";
import { sentenceOf } from "./sentence.js";
import {
  type ByLabel,
  type Evidence,
  type Explanation,
  type Kind,
  type Manifest,
  type Options,
  type Prototype,
  ProtoserveError,
  type Reading,
  type Series,
  type Written,
} from "./types.js";

function softmax(logits: number[]): number[] {
  const largest = Math.max(...logits);
  const shifted = logits.map((logit) => Math.exp(logit - largest));
  const total = sum(shifted);
  return shifted.map((value) => value / total);
}

/** Made by `load`. */
export class Model {
  readonly labels: string[];
  /** A digest of the whole bundle, as in Python. */
  readonly version: string;
  private readonly byId: Map<string, Prototype>;
  /** The logit that each tag needs. A model that gives one label has none. */
  private readonly cutoffs: number[] | undefined;

  constructor(
    readonly manifest: Manifest,
    /** As `<protoserve-explanation>` takes them. */
    readonly prototypes: Prototype[],
    private readonly kind: Kind,
    private readonly graph: Graph,
  ) {
    const { labels, thresholds } = manifest;
    this.labels = labels;
    this.version = manifest.seal.slice(0, 12);
    this.byId = new Map(prototypes.map((one) => [one.id, one]));
    const hasTags = Object.keys(thresholds).length > 0;
    this.cutoffs = hasTags ? labels.map((label) => Math.log(thresholds[label] / (1 - thresholds[label]))) : undefined;
  }

  /** Classify and explain texts or series. */
  async explain(inputs: (Written | Series)[], { top = Infinity, against }: Options = {}): Promise<Explanation[]> {
    if (!Array.isArray(inputs)) throw new ProtoserveError("explain takes a list of inputs. Put the one in a list.");
    const named = against === undefined ? undefined : this.labels.indexOf(against);
    if (named !== undefined && this.cutoffs)
      throw new ProtoserveError("against: each of this model's tags is decided alone. Leave it out.");
    if (named === -1) throw new ProtoserveError(`against: the model has no class ${against}. Name one of its labels.`);
    const explanations = [];
    for (const [place, input] of inputs.entries()) {
      const reading = await this.kind.read(input, named).catch((error: unknown) => {
        throw error instanceof ProtoserveError ? new ProtoserveError(`inputs[${place}]: ${error.message}`) : error;
      });
      explanations.push(this.explanationOf(reading, input, top, named));
    }
    return explanations;
  }

  /** Free the graph's memory. */
  release(): Promise<void> {
    return this.graph.release();
  }

  private byLabel(values: number[], decimals = 6): ByLabel {
    return Object.fromEntries(this.labels.map((label, place) => [label, rounded(values[place], decimals)]));
  }

  private evidenceOf({ pieces }: Reading, label: number, rival: number): Evidence[] {
    const evidence = pieces.map(({ weight, contribution, spans, links, trait }, head) => ({
      head,
      weight: rounded(weight, 6),
      contribution: this.byLabel(contribution, 8),
      support: rounded(this.cutoffs ? Math.max(...contribution) : contribution[label] - contribution[rival], 6),
      spans,
      prototypes: links.map(({ prototype, similarity }) => ({ id: prototype.id, similarity: rounded(similarity, 4) })),
      ...trait,
      ...(this.cutoffs && { tag: this.labels[argmax(contribution)] }),
    }));
    return evidence.sort((a, b) => b.support - a.support);
  }

  private explanationOf(reading: Reading, input: unknown, top: number, against?: number): Explanation {
    const { labels, cutoffs, kind } = this;
    const { logits, bias, familiarity } = reading;
    const margins = logits.map((logit, place) => logit - (cutoffs?.[place] ?? 0));
    const [label, rival] = contest(margins, against);
    const evidence = this.evidenceOf(reading, label, rival);
    const kept = evidence.slice(0, top);
    const explained = columnSums([bias, ...kept.map(({ head }) => reading.pieces[head].contribution)], labels.length);
    const below = this.manifest.unfamiliar_below;
    const row = {
      label: labels[label],
      probabilities: this.byLabel(cutoffs ? logits.map((logit) => 1 / (1 + Math.exp(-logit))) : softmax(logits)),
      logits: this.byLabel(logits),
      bias: this.byLabel(bias),
      evidence,
      ...(cutoffs && { tags: labels.filter((_, place) => margins[place] >= 0) }),
      ...(against !== undefined && { against: labels[rival] }),
      remainder: this.byLabel(logits.map((logit, place) => logit - explained[place])),
      truncated: reading.truncated,
      familiarity: below === null ? null : rounded(familiarity, 6),
      unfamiliar: below === null ? null : familiarity < below,
    };
    const subject = (piece: Evidence, favoured: string): string => {
      const alike = piece.prototypes.filter(
        ({ similarity }) => similarity >= (this.manifest.input.least_likeness ?? -1),
      );
      const example = alike.map(({ id }) => this.byId.get(id)).find((one) => one?.label === favoured);
      return kind.subject(piece, input, example);
    };
    return { ...row, evidence: kept, sentence: sentenceOf(row, labels[rival], { subject, absence: kind.absence }) };
  }
}
