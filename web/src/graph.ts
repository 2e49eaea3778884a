import { InferenceSession, type Tensor } from "onnxruntime-web";

/** The graph's outputs for one input. The first index of each is the slot. */
export interface Slots {
  bias: number[];
  logits: number[];
  contributions: number[][];
  weights: number[];
  similarities: number[][];
  nearest: number[][];
  places: number[][];
  /** Of the whole input, where the graph judges it. */
  typicality?: number;
  /** Which trait of a whole channel each slot is, from 1. Empty if none is. */
  traits: number[];
  /** By channel: the level, the spread and the cycles a sample. */
  measures: number[][];
}

const NAMES = [
  "bias",
  "logits",
  "contributions",
  "weights",
  "similarities",
  "nearest",
  "places",
  "typicality",
  "traits",
  "measures",
];

function flat(tensor: Tensor): number[] {
  return Array.from(tensor.data as ArrayLike<number | bigint>, Number);
}

function rows(tensor: Tensor | undefined): number[][] {
  if (!tensor) return [];
  const values = flat(tensor);
  const [, slots, width] = tensor.dims;
  return Array.from({ length: slots }, (_, slot) => values.slice(slot * width, (slot + 1) * width));
}

export class Graph {
  private constructor(private readonly session: InferenceSession) {}

  static async open(bytes: Uint8Array): Promise<Graph> {
    return new Graph(await InferenceSession.create(bytes, { logSeverityLevel: 3 }));
  }

  async run(feed: Record<string, Tensor>): Promise<Slots> {
    const wanted = NAMES.filter((name) => this.session.outputNames.includes(name));
    const inputs = Object.fromEntries(this.session.inputNames.map((name) => [name, feed[name]]));
    const outputs = await this.session.run(inputs, wanted);
    return {
      bias: flat(outputs.bias),
      logits: flat(outputs.logits),
      contributions: rows(outputs.contributions),
      weights: flat(outputs.weights),
      similarities: rows(outputs.similarities),
      nearest: rows(outputs.nearest),
      places: rows(outputs.places),
      typicality: outputs.typicality && flat(outputs.typicality)[0],
      traits: outputs.traits ? flat(outputs.traits) : [],
      measures: rows(outputs.measures),
    };
  }

  release(): Promise<void> {
    return this.session.release();
  }
}
