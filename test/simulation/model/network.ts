// The way from a process to a server.

export const NO_ANSWER = { code: 0 };

export class Path {
  cutUntilMs = 0;
  cutSinceMs = 0;
  slowUntilMs = 0;
  slowMs = 0;
  lossyUntilMs = 0;

  constructor(clock, random, usualMs) {
    this.clock = clock;
    this.random = random;
    this.usualMs = usualMs;
  }

  get isCut() {
    return this.clock.ms < this.cutUntilMs;
  }

  cut(durationMs) {
    if (!this.isCut) this.cutSinceMs = this.clock.ms;
    this.cutUntilMs = Math.max(this.cutUntilMs, this.clock.ms + durationMs);
  }

  /** Each message is delayed by itself, so they overtake each other. */
  delayMs() {
    const slow = this.clock.ms < this.slowUntilMs && this.random.chance(0.4);
    return this.random.between(1, slow ? this.slowMs : this.usualMs);
  }

  loses() {
    return this.clock.ms < this.lossyUntilMs && this.random.chance(0.4);
  }

  /** `serve` runs at the server, even if the caller has died or given up by then. */
  call(caller, timeoutMs, serve, done) {
    if (this.isCut) return caller.after(Math.min(timeoutMs, this.cutUntilMs - this.clock.ms), () => done(NO_ANSWER));
    const outMs = this.delayMs();
    const backMs = this.delayMs();
    const late = outMs + backMs > timeoutMs;
    if (late) caller.after(timeoutMs, () => done(NO_ANSWER));
    this.clock.after(outMs, () => {
      const reply = serve();
      if (!late) caller.after(backMs, () => done(this.loses() ? NO_ANSWER : reply));
    });
  }
}
