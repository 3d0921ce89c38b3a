/** Mulberry32. Each part has a stream of its own, so removing one fault changes little of what the others do. */
export class Random {
  #state;

  constructor(seed, stream) {
    let state = Math.imul(seed + 1, 0x9e3779b1);
    for (const letter of stream) state = Math.imul(state ^ letter.charCodeAt(0), 0x01000193) ^ (state >>> 15);
    this.#state = state;
  }

  next() {
    let mixed = (this.#state = (this.#state + 0x6d2b79f5) | 0);
    mixed = Math.imul(mixed ^ (mixed >>> 15), mixed | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }

  /** Both ends included. */
  between(low, high) {
    return low + Math.floor(this.next() * (high - low + 1));
  }

  chance(probability) {
    return this.next() < probability;
  }

  pick(items) {
    return items[this.between(0, items.length - 1)];
  }
}
