# The container's first process. It makes the state folder agree with the
# chart's values, then runs the daemon and `sbx serve "$@"` until either ends.
set -euf
umask 077
config=$(dirname "$0")
# A line for each rule and secret that the values have given: the arguments that remove it.
given=$SBX_HOME/chart-v1
server=

finish() {
	trap '' TERM INT USR1
	# The server goes first, or it would start another daemon.
	if [ -n "$server" ] && kill "$server" 2>/dev/null; then wait "$server" || true; fi
	sbx daemon stop
}
trap finish EXIT
trap 'exit 0' TERM INT
trap 'echo "The daemon has ended, so the container ends too" >&2; exit 1' USR1

setting() { sbx settings set -- "$1" "$2" >/dev/null; }

note() {
	printf '%s\n' "$1" >>"$given.new"
	grep -Fxq -- "$1" "$given" || printf '%s\n' "$1" >>"$given"
}

# rule EFFECT HOSTS FLAG...
rule() {
	effect=$1
	shift
	said=$(sbx policy "$effect" network "$@")
	id=${said#* rule }
	note "policy rm network --id ${id%%:*}"
}

# secret FILE HOW_RM_NAMES_IT ARGUMENT...
secret() {
	file=$1
	note "secret rm $2"
	shift 2
	sbx secret "$@" <"$file"
}

# This comes last, so that no deny rule lapses meanwhile.
remove_the_rest() {
	while read -r removal; do
		grep -Fxq -- "$removal" "$given.new" && continue
		# shellcheck disable=SC2086 # the schema lets no value in it have a space
		said=$(sbx $removal --force 2>&1 </dev/null) || case $said in
		*"was not found"* | *"none of your rules matches"*) ;; # somebody has removed it already
		*) echo "$said" >&2 && exit 1 ;;
		esac
	done <"$given"
	mv "$given.new" "$given"
}

mkdir -p "$SBX_HOME"
touch "$given"
: >"$given.new"
rm -f "$SBX_HOME/settings.json"
. "$config/settings.sh"
cat "$config/credentials.yaml" >"$SBX_HOME/credentials.yaml"

touch "$SBX_HOME/daemon.log"
sbx daemon logs --tail 0 --follow &
(
	unset SBX_API_KEY
	sbx daemon start || true
	kill -USR1 $$
) &
until sbx daemon status --json | grep -q '"running"'; do sleep 0.1; done
. "$config/policy.sh"
remove_the_rest

sbx serve "$@" &
server=$!
wait "$server" || true
echo "The server has ended, so the container ends too" >&2
exit 1
