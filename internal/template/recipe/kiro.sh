# Adds `kiro`, which signs in with a device code and then runs kiro-cli.
set -eu
rm -f "$HOME/.local/bin/kiro"
cat >"$HOME/.local/bin/kiro" <<'END'
#!/bin/sh
kiro-cli whoami >/dev/null 2>&1 || kiro-cli login --use-device-flow || exit
exec kiro-cli "$@"
END
chmod 0755 "$HOME/.local/bin/kiro"
