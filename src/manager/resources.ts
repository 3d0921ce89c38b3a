import { GROUP, VERSION } from "../api/names.ts";
import type { Resource } from "../kube/paths.ts";

export const APPS: Resource = { group: GROUP, version: VERSION, resource: "virtualapps" };
export const VIEW_TABLES: Resource = { group: GROUP, version: VERSION, resource: "viewtables" };
export const POLICIES: Resource = { group: GROUP, version: VERSION, resource: "trafficpolicies" };
export const PODS: Resource = { resource: "pods" };
export const NAMESPACES: Resource = { resource: "namespaces" };
