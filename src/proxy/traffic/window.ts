/** The times of a breaker's recent calls. It slides, so no burst can hide across the edge of two windows. */
export class Window {
  #times: number[] = [];
  #first = 0;

  countSince(sinceMs: number): number {
    while ((this.#times[this.#first] ?? Infinity) <= sinceMs) this.#first++;
    if (this.#first > this.#times.length / 2) {
      this.#times = this.#times.slice(this.#first);
      this.#first = 0;
    }
    return this.#times.length - this.#first;
  }

  add(nowMs: number): void {
    this.#times.push(nowMs);
  }
}
