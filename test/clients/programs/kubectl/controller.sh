# kubectl with no kubeconfig, in an app with no election. It follows the contract in ../../roll.ts.
tell() { echo "TELL $1 \"$2\""; }

# As pid 1, the shell would ignore SIGTERM.
trap 'exit 0' TERM
tell version "kubectl $(kubectl version --client | busybox sed -n 's/^Client Version: //p')"

# Without -o, both ask for a Table.
kubectl get rc --all-namespaces --no-headers | while read -r namespace _; do tell listed "$namespace"; done
kubectl get rc --all-namespaces --no-headers --watch --output-watch-events | while read -r event namespace _; do
  if [ "$event" = ADDED ]; then tell cached "$namespace"; else tell changed "$namespace"; fi
done &
wait
