// Container lives as the kubelet reports them. Its times are rounded down to whole seconds.
import { clock, type Violation } from "./violation.ts";

export const SECOND = 1000;

export type Life = { containerId: string; startedAt: number; finishedAt?: number; exitCode?: number };
export type PodRecord = { name: string; uid: string; deleted: boolean; restartCount: number; lives: Life[] };

type State = { containerID?: string; startedAt?: string | null; finishedAt?: string | null; exitCode?: number };
type States = { running?: State; terminated?: State };
export type ContainerStatus = {
  name: string;
  containerID?: string;
  restartCount: number;
  ready?: boolean;
  state?: States;
  lastState?: States;
};

/** Adds one sight of a container's status. The last state matters: a short life may never be seen running. */
export function observe(lives: Life[], { containerID, state, lastState }: ContainerStatus): Life[] {
  const known = new Map(lives.map((life) => [life.containerId, life]));
  for (const seen of [lastState?.terminated, state?.terminated, state?.running && { containerID, ...state.running }]) {
    if (!seen?.containerID || !seen.startedAt) continue;
    const end = seen.finishedAt ? { finishedAt: Date.parse(seen.finishedAt), exitCode: seen.exitCode } : {};
    const containerId = seen.containerID;
    known.set(containerId, { ...known.get(containerId), containerId, startedAt: Date.parse(seen.startedAt), ...end });
  }
  return [...known.values()].sort((a, b) => a.startedAt - b.startedAt);
}

/** From the end of one life to the start of the next. `upAt` is Infinity while there is none. */
export type Outage = { pod: string; uid: string; livedFrom: number; downAt: number; upAt: number };

export function outagesOf(pods: PodRecord[]): Outage[] {
  const outages = pods.flatMap(({ name: pod, uid, deleted, lives }) =>
    lives.flatMap((life, index): Outage[] => {
      const upAt = lives[index + 1]?.startedAt ?? Infinity;
      if (upAt === Infinity && (deleted || life.finishedAt === undefined)) return [];
      return [{ pod, uid, livedFrom: life.startedAt, downAt: life.finishedAt ?? upAt, upAt }];
    }),
  );
  return outages.sort((a, b) => a.downAt - b.downAt);
}

/** Two outages that touch the same second may have overlapped, and count as if they had. */
export function downTogether(outages: Outage[]): Violation[] {
  const told = ({ pod, downAt, upAt }: Outage): string => `${pod} (${clock(downAt)} to ${clock(upAt)})`;
  return outages.flatMap((first, index) =>
    outages
      .slice(index + 1)
      .filter((second) => second.uid !== first.uid && second.downAt <= first.upAt)
      .map((second): Violation => ({
        rule: "TwoDown",
        message: `${told(first)} and ${told(second)} were down together`,
      })),
  );
}
