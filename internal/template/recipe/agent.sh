# Installs the npm $package for every user, and checks that $binary runs.
set -eu
umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The scratch home takes npm's cache and logs, which name the host's mirror.
HOME=$scratch npm install --global --prefix /usr/local --no-audit --no-fund --no-update-notifier "$package"
# Debian's npm also installs the builds for another C library, each as large as the agent.
find "/usr/local/lib/node_modules/$package" -type d -name '*-linux-*-musl' -prune -exec rm -r {} +

chown agent "$scratch"
setpriv --reuid agent --regid agent --clear-groups env HOME="$scratch" "$binary" --version
