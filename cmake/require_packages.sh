#!/bin/sh
# Installs those of the named Debian packages that are missing. Without apt it only names them.
set -eu

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
  echo "This step needs your system's equivalents of these Debian packages: $*" >&2
  exit 0
fi

installed=$(dpkg-query --show --showformat='${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || true)
missing=
for package in "$@"; do
  case "
$installed" in
    *"
$package installed"*) ;;
    *) missing="$missing $package" ;;
  esac
done
[ -n "$missing" ] || exit 0

give_up() {
  echo "$1 Install these packages and try again:$missing" >&2
  exit 1
}

as_root=
if [ "$(id -u)" -ne 0 ]; then
  command -v sudo >/dev/null || give_up "Installing needs root or sudo."
  as_root=sudo
fi

echo "Installing$missing"
$as_root apt-get update -qq || echo "Going on with the package lists at hand." >&2
# shellcheck disable=SC2086 # the list is meant to split
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing ||
  give_up "apt failed. If your release lacks LLVM 22, https://apt.llvm.org has it."
