import { createHash } from "node:crypto";

/** JSON with sorted keys and no absent fields, so that a value equals its own copy from the API server. */
export function canonical(value: unknown): string {
  return JSON.stringify(value ?? null, (_key, part: unknown) =>
    typeof part === "object" && part !== null && !Array.isArray(part)
      ? Object.fromEntries(Object.entries(part).toSorted(([a], [b]) => (a < b ? -1 : 1)))
      : part,
  );
}

export function sameData(a: unknown, b: unknown): boolean {
  return a === b || canonical(a) === canonical(b);
}

export function digestOf(value: unknown, length = 10): string {
  return createHash("sha256").update(canonical(value)).digest("hex").slice(0, length);
}
