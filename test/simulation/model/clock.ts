// Time, which jumps from one event to the next, and the processes that live in it.

const EPOCH_MS = Date.UTC(2030, 0, 1);

const earlier = (a, b) => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

export class Clock {
  ms = 0;
  steps = 0;
  #heap = [];
  #order = 0;

  get wallMs() {
    return EPOCH_MS + this.ms;
  }

  /** As Kubernetes stores a time. */
  get wholeSecondMs() {
    return this.wallMs - (this.wallMs % 1000);
  }

  after(delayMs, action, actor) {
    const heap = this.#heap;
    const event = { atMs: this.ms + delayMs, order: this.#order++, action, actor };
    let at = heap.length;
    for (; at > 0 && earlier(event, heap[(at - 1) >> 1]); at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
    heap[at] = event;
  }

  runFor(durationMs) {
    const endMs = this.ms + durationMs;
    while (this.#heap.length > 0 && this.#heap[0].atMs <= endMs) {
      const { atMs, action, actor } = this.#pop();
      this.ms = atMs;
      this.steps++;
      if (actor) actor.run(action);
      else action();
    }
    this.ms = endMs;
  }

  #pop() {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap.pop();
    if (heap.length === 0) return first;
    let at = 0;
    for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
      if (child + 1 < heap.length && earlier(heap[child + 1], heap[child])) child++;
      if (!earlier(heap[child], last)) break;
      heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
  }
}

/** A process. Once it is dead its timers never fire; while it is frozen they wait, in order. */
export class Actor {
  alive = true;
  /** Set while it is frozen. */
  backlog;

  constructor(clock) {
    this.clock = clock;
  }

  run(action) {
    if (!this.alive) return;
    if (this.backlog) this.backlog.push(action);
    else action();
  }

  after(delayMs, action) {
    this.clock.after(delayMs, action, this);
  }

  freeze(durationMs) {
    if (this.backlog) return;
    const backlog = (this.backlog = []);
    this.clock.after(durationMs, () => {
      this.backlog = undefined;
      for (const action of backlog) this.run(action);
    });
  }

  /** A task is a generator. It yields a time to sleep, or a function that is given the means to resume it. */
  spawn(task) {
    const resume = (answer) => {
      const { done, value } = task.next(answer);
      if (done) return;
      if (typeof value === "number") this.after(value, resume);
      else value(resume);
    };
    resume();
  }
}
