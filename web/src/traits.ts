/** Evidence about a whole channel of a series. The Python is in protoserve/kinds/_channel_traits.py. */

import type { Trait } from "./types.js";

const STEADY = 0.3; // of the channel's standard deviation in training
const CONSTANT = 1e-3;

/** In the caller's units, from the graph's number for the trait and its measures of the channel. */
export function traitOf(trait: number, measures: number[], mean: number, std: number, fs: number | null): Trait {
  const [level, spread, cycles] = measures;
  return [
    { level: { mean: mean + level * std, std: spread * std } },
    { spread: { std: spread * std } },
    { frequency: fs ? { hz: cycles * fs } : { period: 1 / cycles } },
  ][trait - 1];
}

function toTheDigitOf(value: number, step: number): string {
  const decimals = Math.max(-Math.floor(Math.log10(step)), 0);
  return Number(value.toFixed(decimals)).toFixed(decimals); // no minus before a zero
}

const twoDigits = (value: number): string => toTheDigitOf(value, value / 10);

/** What the channel does. Evidence about a stretch has no such words. */
export function traitWords({ level, spread, frequency }: Trait, usualStd: number): string | undefined {
  if (level)
    return `${level.std < STEADY * usualStd ? "stays near" : "averages"} ${toTheDigitOf(level.mean, usualStd / 3)}`;
  if (spread) return spread.std <= CONSTANT * usualStd ? "is constant" : `varies by about ${twoDigits(spread.std)}`;
  if (!frequency) return undefined;
  if ("hz" in frequency) return `repeats about ${twoDigits(frequency.hz)} times a second`;
  return `repeats about every ${twoDigits(frequency.period)} samples`;
}
