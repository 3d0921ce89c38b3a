import { isWrite, type ResourceInfo } from "../wire/classify.ts";

const EVENT_GROUPS = new Set(["", "events.k8s.io"]);
const REVIEW_GROUPS = new Set(["authentication.k8s.io", "authorization.k8s.io"]);

/** Events and reviews change nothing that a subset owns, and a deposed leader should still be able to say so. */
export function isExemptWrite(info: ResourceInfo): boolean {
  const { group, resource } = info;
  const event = resource === "events" && EVENT_GROUPS.has(group);
  return isWrite(info) && (event || (resource.endsWith("reviews") && REVIEW_GROUPS.has(group)));
}
