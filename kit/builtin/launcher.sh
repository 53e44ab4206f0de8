# add_launcher PROGRAM SERVICE:VARIABLE... puts a script in front of PROGRAM that
# drops the placeholder of each service without a key, at every launch. An agent
# with many providers would otherwise choose one that cannot answer.
add_launcher() {
  launcher=$HOME/.local/bin/$1
  program=$(command -v "$1") && [ ! -e "$launcher" ] || return 0
  shift
  mkdir -p "$HOME/.local/bin"
  {
    echo '#!/bin/sh'
    for pair; do
      printf '[ "${SBX_CRED_%s_MODE-}:${%s-}" != none:proxy-managed ] || unset %s\n' "${pair%:*}" "${pair#*:}" "${pair#*:}"
    done
    printf 'exec "%s" "$@"\n' "$program"
  } >"$launcher"
  chmod 0755 "$launcher"
}
