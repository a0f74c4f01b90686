# shellcheck shell=bash
# What the deployment tests share. Each takes the path of a gridtide binary, and works in a temporary folder.
set -euo pipefail

[ $# = 1 ] || { echo "usage: $0 BINARY" >&2; exit 2; }
project=$(realpath "$(dirname "$0")/../..")
binary=$("$project/deploy/binary" "$1")
test_name=$(basename "$0")

# A test that sets `isolated` gets a network of its own, with only loopback, so that it can use the default ports.
if [ -z "${DEPLOY_TEST_INSIDE:-}" ]; then
  DEPLOY_TEST_INSIDE=1 exec timeout --kill-after=60 "${time_limit:-300}" ${isolated:+unshare --net} "$0" "$binary"
fi
if [ -n "${isolated:-}" ]; then ip link set lo up; fi

# shellcheck disable=SC2034
test_data=${GRIDTIDE_TEST_DATA:+$(realpath "$GRIDTIDE_TEST_DATA")}
unset "${!GRIDTIDE_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
work=$(mktemp -d)
mkdir "$work/logs" "$work/bin"
ln -s "$binary" "$work/bin/gridtide"
PATH=$work/bin:$PATH
cd "$work"

# Containers and networks that carry this label, and the image of this name, go when the test ends.
owner=gridtide-test-$test_name-$$
uses_docker=

finish() {
  local status=$? log id
  trap '' TERM INT
  trap - ERR
  set +e
  if [ -n "$uses_docker" ] && [ "$status" != 0 ]; then
    for id in $(docker ps -a --filter "label=owner=$owner" --format '{{.Names}}'); do
      docker logs "$id" >"$work/logs/$id" 2>&1
    done
  fi
  if [ -n "$uses_docker" ]; then
    docker ps -aq --filter "label=owner=$owner" | xargs -r docker rm -fv
    docker network ls -q --filter "label=owner=$owner" | xargs -r docker network rm
    docker volume ls -q --filter "label=com.docker.compose.project=$owner" | xargs -r docker volume rm
    docker rmi "$owner"
  fi >/dev/null 2>&1
  # Last first: a server may need an earlier one in order to stop.
  for id in $(jobs -pr | tac); do kill "$id" && wait "$id"; done 2>/dev/null
  if [ "$status" = 0 ]; then
    echo "$test_name: passed in $SECONDS s"
  else
    for log in "$work"/logs/*; do [ ! -s "$log" ] || { echo "--- ${log##*/}"; tail -n 20 "$log"; }; done
    echo "$test_name: FAILED after $SECONDS s${failure:+: $failure}"
  fi >&2
  rm -rf "$work"
  exit "$status"
}
trap finish EXIT
trap 'failure="it was stopped, or ran out of time"; exit 1' TERM INT
set -E
trap 'failure=${failure:-"line $LINENO: $BASH_COMMAND"}' ERR

step() { echo "$test_name: [$SECONDS s] $*"; }
fail() { failure=$*; echo "$*" >&2; exit 1; }
same() { [ "$2" = "$3" ] || fail "$1: expected '$3', got '$2'"; }

# wait_for COMMAND…: until it succeeds, for at most a minute.
wait_for() {
  local deadline=$((SECONDS + 60))
  until "$@" >"$work/last-try" 2>&1; do
    [ "$SECONDS" -lt "$deadline" ] || fail "waited in vain for: $*"$'\n'"$(tail -n 40 "$work/last-try")"
    sleep 0.2
  done
}

# refused PATTERN COMMAND…: it must fail, and say why.
refused() {
  local output
  if output=$("${@:2}" 2>&1); then fail "this should have failed: ${*:2}"; fi
  grep -Eqi -- "$1" <<<"$output" || fail "'${*:2}' did not say '$1', but: $output"
}

# holds FILTER COMMAND…: the command prints JSON, for which a jq filter is true.
holds() {
  local output
  output=$("${@:2}") || return 1
  [ "$(jq "$1" <<<"$output")" = true ] || { echo "not '$1' in: $output" >&2; return 1; }
}

# The `sh` blocks of a page, or of one of its sections.
commands_in() {
  awk -v section="${2:-}" '/^## / { inside = ($0 == "## " section) } /^```$/ { on = 0 }
    on && (inside || !section); /^```sh$/ { on = 1 }' "$project/$1"
}

build_image() {
  uses_docker=1
  GRIDTIDE_IMAGE=$owner "$project/deploy/image" "$binary" >/dev/null
}

# Starts a cluster with TLS on loopback, and points clients at it, as an admin.
start_secure_cluster() {
  gridtide credentials init credentials node >logs/credentials 2>&1
  gridtide cluster --data cluster --credentials credentials/nodes/node "$@" >logs/cluster 2>&1 &
  wait_for test -e cluster/cluster.json
  GRIDTIDE_SERVER=$(jq -r .server cluster/cluster.json)
  export GRIDTIDE_SERVER GRIDTIDE_CA=$work/credentials/ca.pem GRIDTIDE_TOKEN_FILE=$work/credentials/tokens/admin.token
}
