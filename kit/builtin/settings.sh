set -eu
export WORKSPACE_DIR="${WORKSPACE_DIR:-$PWD}"

# merge_json FILE JSON adds what ~/FILE lacks, keeps every value that it has, and
# leaves it alone if it is unreadable. "WORKSPACE_DIR" stands for that path.
merge_json() {
  mkdir -p "$(dirname "$HOME/$1")"
  if command -v node >/dev/null 2>&1; then
    node - "$HOME/$1" "$2" <<'JS'
const fs = require("fs");
const [path, wanted] = process.argv.slice(2);
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
function fill(have, want) {
  for (const [key, value] of Object.entries(want)) {
    if (!(key in have)) have[key] = value;
    else if (isObject(have[key]) && isObject(value)) fill(have[key], value);
    else if (Array.isArray(have[key]) && Array.isArray(value)) have[key].push(...value.filter((item) => !have[key].includes(item)));
  }
}
try {
  const have = JSON.parse((fs.existsSync(path) && fs.readFileSync(path, "utf8").trim()) || "{}");
  if (!isObject(have)) throw new Error("not a JSON object");
  fill(have, JSON.parse(wanted.split('"WORKSPACE_DIR"').join(JSON.stringify(process.env.WORKSPACE_DIR))));
  fs.writeFileSync(path, JSON.stringify(have, null, 2) + "\n", { mode: 0o600 });
} catch (error) {
  console.error(path + " is left as it is: " + error.name);
}
JS
  elif command -v python3 >/dev/null 2>&1; then
    python3 - "$HOME/$1" "$2" <<'PY'
import json, os, pathlib, sys
path, wanted = pathlib.Path(sys.argv[1]), sys.argv[2]
def fill(have, want):
    for key, value in want.items():
        if key not in have:
            have[key] = value
        elif isinstance(have[key], dict) and isinstance(value, dict):
            fill(have[key], value)
        elif isinstance(have[key], list) and isinstance(value, list):
            have[key] += [item for item in value if item not in have[key]]
os.umask(0o077)
try:
    have = json.loads((path.exists() and path.read_text("utf-8-sig").strip()) or "{}")
    if not isinstance(have, dict):
        raise ValueError("not a JSON object")
    fill(have, json.loads(wanted.replace('"WORKSPACE_DIR"', json.dumps(os.environ["WORKSPACE_DIR"]))))
    path.write_text(json.dumps(have, indent=2) + "\n")
except (OSError, ValueError) as error:
    print(path, "is left as it is:", type(error).__name__, file=sys.stderr)
PY
  else
    echo "The image has neither node nor python3, so ~/$1 is left as it is." >&2
  fi
}

# add_json FILE JSON is merge_json, but starts no interpreter for a new file.
add_json() {
  mkdir -p "$(dirname "$HOME/$1")"
  if [ -e "$HOME/$1" ]; then merge_json "$1" "$2"; else printf '%s\n' "$2" >"$HOME/$1"; fi
}

# link_profile FILE PROFILE makes ~/FILE lead to the profile, unless it exists. Most
# agents look for instructions no higher than the root of a repository.
link_profile() {
  mkdir -p "$(dirname "$HOME/$1")"
  [ -e "$HOME/$1" ] || [ -L "$HOME/$1" ] || ln -s "$(dirname "$WORKSPACE_DIR")/$2" "$HOME/$1"
}
