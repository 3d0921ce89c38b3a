import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { KubeError } from "./errors.ts";
import { retryOnConflict } from "./retry.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

it.each<[string, number[], number, string]>([
  ["stops at the first success", [], 1, "done"],
  ["tries again after each conflict", [409, 409], 3, "done"],
  ["does not repeat a write that may have happened", [0], 1, "failed with 0"],
  ["passes a refusal on", [409, 403], 2, "failed with 403"],
  ["gives up, and says what was contended", Array(99).fill(409), 7, "Lease a/b was changed by someone else 7 times"],
])("%s", async (_behaviour, codes, attempts, outcome) => {
  const attempt = vi.fn(async (number: number) => {
    const code = codes[number - 1];
    if (code !== undefined) throw new KubeError(code, "", `failed with ${code}`);
    return "done";
  });
  const result = retryOnConflict("Lease a/b", attempt).catch((error) => error.message);
  await vi.runAllTimersAsync();
  expect(await result).toContain(outcome);
  expect(attempt).toHaveBeenCalledTimes(attempts);
});
