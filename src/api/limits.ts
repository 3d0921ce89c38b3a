/** Bounds on a VirtualApp, set well above real use. */
export const LIMITS = {
  subsets: 32,
  shards: 64,
  /** Match entries, over globalLimits, subRules and sharedReads together. */
  matches: 256,
  subsetNameLength: 63,
  regexLength: 1024,
  /** Instructions in a compiled regex: `(a{100}){10}` is short, but slow on every namespace. */
  regexSize: 4096,
  specBytes: 128 * 1024,
  progressDeadlineSeconds: 86_400,
} as const;

export const DEFAULT_PROGRESS_DEADLINE_SECONDS = 600;
