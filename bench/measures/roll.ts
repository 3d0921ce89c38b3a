// One resync of five shards, each with a leader and a standby. No pod restarts twice, so the kubelet never backs off.
import { row, type Row } from "../report/row.ts";
import type { Bench } from "../rig/bench.ts";

export async function roll(bench: Bench): Promise<Row[]> {
  const shards = bench.scaled(5);
  const s = await bench.scenario("roll");
  await s.addTenant("a");
  await s.applyApp({ sharding: { shards } });
  await s.deploy({ replicas: 2 * shards });
  await s.podsReady(2 * shards);
  await s.rolledOut();
  await s.served();
  await bench.settle();

  const since = Date.now();
  await s.applyApp({ sharding: { shards }, rollout: { resync: "1" } });
  await s.rolledOut();
  const seconds = (Date.now() - since) / 1000;

  const { violations, restarts, handovers } = await s.judge({ since });
  if (violations.length > 0) throw new Error(violations.map(({ message }) => message).join("\n"));
  if (restarts.length !== 2 * shards || handovers.length !== shards) {
    const seen = JSON.stringify({ restarts, handovers }, undefined, 2);
    throw new Error(`${2 * shards} pods had ${restarts.length} restarts and ${handovers.length} handovers: ${seen}`);
  }
  const handover = handovers.map(({ gapMs }) => gapMs / 1000);
  return [
    row("Last renewal to the next leader's first", "s", { handover }, { series: "handover", limit: 3, always: true }),
    row("A roll of 10 pods", "s a pod", { roll: [seconds / restarts.length] }, { series: "roll", limit: 7 }),
  ];
}
