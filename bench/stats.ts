export type Spread = { median: number; min: number; max: number; samples: number };

/** Interpolated, so the median of an even number of values lies between the middle two. */
export function quantile(values: readonly number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (sorted.length - 1) * share;
  const [below, above] = [sorted[Math.floor(at)], sorted[Math.ceil(at)]];
  if (below === undefined || above === undefined) throw new Error("nothing was measured");
  return below + (above - below) * (at % 1);
}

export const median = (values: readonly number[]): number => quantile(values, 0.5);
export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
export const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

export function spreadOf(values: readonly number[]): Spread {
  return { median: median(values), min: Math.min(...values), max: Math.max(...values), samples: values.length };
}

export function mapValues<A, B>(record: Record<string, A>, map: (value: A, key: string) => B): Record<string, B> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));
}

/** One warm-up round that is thrown away, then `rounds` more. Each starts with the next contender. */
export async function interleave<Contender extends { name: string }, Sample>(
  contenders: readonly Contender[],
  rounds: number,
  take: (contender: Contender) => Promise<Sample>,
): Promise<Record<string, Sample[]>> {
  const samples = Object.fromEntries(contenders.map(({ name }): [string, Sample[]] => [name, []]));
  for (const round of range(rounds + 1)) {
    const first = round % contenders.length;
    for (const contender of [...contenders.slice(first), ...contenders.slice(0, first)]) {
      const sample = await take(contender);
      if (round > 0) samples[contender.name]?.push(sample);
    }
  }
  return samples;
}

export async function inParallel<Item>(
  items: readonly Item[],
  width: number,
  work: (item: Item) => Promise<unknown>,
): Promise<void> {
  const shared = items.values();
  await Promise.all(
    range(width).map(async () => {
      for (const item of shared) await work(item);
    }),
  );
}
