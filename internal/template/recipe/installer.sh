# Runs the maker's $installer, and checks that $binary runs.
set -eu
umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
PATH=$scratch:$HOME/.local/bin:$PATH

# Kiro's installer needs unzip, which the base lacks, and no mirror is allowed.
cat >unzip <<'END'
#!/usr/bin/env python3
import argparse, os, zipfile
parser = argparse.ArgumentParser()
parser.add_argument("archive")
parser.add_argument("-d", default=".")
options, _ = parser.parse_known_args()
with zipfile.ZipFile(options.archive) as archive:
    for entry in archive.infolist():
        path = archive.extract(entry, options.d)
        if mode := entry.external_attr >> 16 & 0o777:
            os.chmod(path, mode)
END
chmod 0755 unzip

curl --fail --silent --show-error --location --output installer "$installer"
# An installer may end with a sign-in, which fails without a terminal.
bash installer </dev/null || echo "The installer ended with exit code $?." >&2
"$binary" --version
