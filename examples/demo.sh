#!/usr/bin/env bash
# Kills the controller in the middle of a migration, and then misspells the value that enables a volume.
# `make demo` runs this against a local control plane.
set -euo pipefail
pawl=${1:?usage: devcluster -- examples/demo.sh PATH_TO_PAWL}
examples=$(dirname "$0")
scratch=$(mktemp -d)
controller=

finish() {
  local status=$?
  [[ -z $controller ]] || kill "$controller" 2>/dev/null || true
  ((status == 0)) || { echo "The demo failed. The controller's log:"; cat "$scratch/log"; }
  rm -rf "$scratch"
}
trap finish EXIT
touch "$scratch/log"

say() { printf '\n== %s\n' "$*"; }

start_controller() {
  "$pawl" controller --leader-elect=false --trusted-namespaces=default \
    --metrics-bind-address=0 --health-probe-bind-address=0 >>"$scratch/log" 2>&1 &
  controller=$!
}

# The simulated node writes one Started event, with the pod's labels, for each pod that it starts.
starts_of() { kubectl get events --selector "migration=revision-$1" --output name | wc -l | tr -d ' '; }

await() {
  for _ in $(seq 600); do "$@" && return; sleep 0.1; done
  echo "Gave up waiting for: $*" >&2
  return 1
}
migration_has_started() { (($(starts_of 2) > 0)); }
migration_has_expired() { [[ -n $(kubectl get job guestbook-migrate --output 'jsonpath={.metadata.deletionTimestamp}') ]]; }
volume_of() { kubectl get pvc "$1" --output 'jsonpath={.spec.volumeName}'; }

set_values() {
  kubectl patch release "$1" --type json --patch "[{\"op\": \"replace\", \"path\": \"/spec/values\", \"value\": $2}]"
  "$pawl" wait "$1"
}

say "Installing Pawl's CRDs and starting the controller"
"$pawl" manifests --crds-only | kubectl apply --server-side -f -
kubectl wait --for=condition=Established crd/releases.pawl.dev >/dev/null
start_controller

say "Declaring a release whose chart has a migration hook"
helm package "$examples/guestbook" --destination "$scratch" >/dev/null
kubectl apply -f - <<YAML
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: guestbook}
spec:
  chart: {content: "$(base64 <"$scratch/guestbook-1.0.0.tgz" | tr -d '\n')"}
  values:
    migration:
      podAnnotations: {devcluster.pawl.dev/run-for: 5s}
YAML
kubectl wait --for=condition=Ready release/guestbook --timeout=2m
"$pawl" get

say "Changing a value"
kubectl patch release guestbook --type merge --patch '{"spec": {"values": {"greeting": "Ahoy"}}}'
await migration_has_started
"$pawl" get

say "kill -9, while the migration runs"
kill -9 "$controller"
wait "$controller" 2>/dev/null || true
await migration_has_expired
echo "The migration ended and its TTL expired with no controller running."

say "Restarting the controller"
start_controller
kubectl wait --for=condition=Ready release/guestbook --timeout=2m

say "helm history guestbook"
helm history guestbook

say "Starts of the migration, from the cluster's events"
echo "install: $(starts_of 1)"
echo "upgrade: $(starts_of 2)"
(($(starts_of 1) == 1 && $(starts_of 2) == 1)) || exit

say "Declaring a release with a volume"
helm package "$examples/archive" --destination "$scratch" >/dev/null
kubectl apply -f - <<YAML
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: archive}
spec:
  chart: {content: "$(base64 <"$scratch/archive-1.0.0.tgz" | tr -d '\n')"}
  values: {persistence: true}
YAML
"$pawl" wait archive
kubectl wait --for=jsonpath='{.status.phase}'=Bound pvc/archive
before=$(volume_of archive)

say "Misspelling the value that enables it"
set_values archive '{"persistance": true}'
"$pawl" why archive
kept=$(volume_of archive)

say "Correcting the value"
set_values archive '{"persistence": true}'

say "The volume of the claim"
after=$(volume_of archive)
printf 'before the slip: %s\nduring it:       %s\nafter it:        %s\n' "$before" "$kept" "$after"
[[ -n $before && $kept == "$before" && $after == "$before" ]]
