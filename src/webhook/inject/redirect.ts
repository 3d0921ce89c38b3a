// The nftables rules of the capture mode Redirect.

const TABLE = "inet ctrlmesh";

/**
 * One transaction, which is safe to run twice. Only connections from outside the pod pass the prerouting hook, so the
 * proxy's own connection to the controller is not redirected.
 */
export function redirectCommand(port: number, proxyPort: number): string[] {
  const rules = [
    `add table ${TABLE}`,
    `flush table ${TABLE}`,
    `add chain ${TABLE} webhook { type nat hook prerouting priority dstnat; }`,
    `add rule ${TABLE} webhook tcp dport ${port} redirect to :${proxyPort}`,
  ];
  return ["nft", rules.join("; ")];
}
