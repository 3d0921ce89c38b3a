import type { Refusal } from "../contract.ts";
import type { Reply } from "./call.ts";

export function statusOf({ code, reason, message, retryAfterSeconds }: Refusal): object {
  const details = retryAfterSeconds === undefined ? undefined : { retryAfterSeconds };
  return { kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure", message, reason, details, code };
}

/** Always JSON: clients decode by the reply's Content-Type. With Retry-After they repeat the call, so it is opt-in. */
export function statusReply(refusal: Refusal): Reply<Buffer> {
  const { code, retryAfterSeconds } = refusal;
  return {
    status: code,
    headers: {
      "content-type": "application/json",
      ...(retryAfterSeconds !== undefined && { "retry-after": String(retryAfterSeconds) }),
    },
    body: Buffer.from(`${JSON.stringify(statusOf(refusal))}\n`),
    verdict: code === 500 || code === 502 || code === 504 ? "failed" : "refused",
  };
}
