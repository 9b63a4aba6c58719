#!/usr/bin/env bash
# Installs those of the given Debian packages that are missing. On other systems, it only names them.
set -euo pipefail

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get. If the next step fails, install the equivalents of: $*" >&2
  exit 0
fi

missing_packages=()
for package in "$@"; do
  dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null | grep -q '^installed' \
    || missing_packages+=("$package")
done
[ ${#missing_packages[@]} = 0 ] && exit 0

echo "Installing with apt-get: ${missing_packages[*]}"
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing_packages[@]}" >/dev/null
