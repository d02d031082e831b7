#!/usr/bin/env bash
# What the Action, its build and the release workflow share.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

annotate() {
  local message=${2//'%'/%25}
  message=${message//$'\r'/%0D}
  echo "::$1::${message//$'\n'/%0A}"
}

fail() {
  annotate error "$1"
  exit 1
}

checksums() {
  if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

sha256() {
  checksums | cut -d ' ' -f 1
}

own_version() {
  awk -F '"' '/^version = / { print $2; exit }' "$top/Cargo.toml"
}

# A digest of every file that decides what the Action does. A runner's copy of an action has no git history to go by.
source_digest() (
  cd "$top" || exit
  files=()
  while IFS= read -r file; do
    files+=("$file")
  done < <(find Cargo.lock Cargo.toml action action.yml src -type f | LC_ALL=C sort)
  checksums "${files[@]}" | sha256
)
