export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

export const clip = (value: number, low: number, high: number): number => Math.min(Math.max(value, low), high);

export const range = (count: number): number[] => Array.from({ length: count }, (_, i) => i);

/** The place of the first largest. */
export const argmax = (values: number[]): number =>
  values.reduce((best, value, i) => (value > values[best] ? i : best), 0);

/** Places by falling value. Equal ones keep their order. */
export const ranking = (values: number[]): number[] => range(values.length).sort((a, b) => values[b] - values[a]);

export const columnSums = (rows: number[][], width: number): number[] =>
  range(width).map((column) => sum(rows.map((row) => row[column])));

export const rounded = (value: number, decimals: number): number => Number(value.toFixed(decimals));

/** The winner and the class that it is explained against: the one that is named, or else the runner-up. */
export function contest(logits: number[], against?: number): [label: number, rival: number] {
  const [label, runnerUp] = ranking(logits);
  return [label, against === undefined || against === label ? runnerUp : against];
}
