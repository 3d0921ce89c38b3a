import { validateSpec, warnAboutSpec } from "../api/validation.ts";
import type { VirtualApp } from "../api/virtualapp.ts";

export type ResourceRequest = { kind: string; operation: string; object: unknown; oldObject?: unknown };
export type Findings = { problems: string[]; warnings: string[] };

/** The API server checks an object against its schema before it calls a validating webhook. */
export function reviewResource({ kind, object, oldObject }: ResourceRequest): Findings {
  if (kind !== "VirtualApp")
    return { problems: [`${kind} is not a kind that this manager knows. Upgrade it.`], warnings: [] };
  const { spec } = object as VirtualApp;
  const problems = validateSpec(spec, (oldObject as VirtualApp | null | undefined)?.spec);
  return { problems, warnings: problems.length > 0 ? [] : warnAboutSpec(spec) };
}
