# Sourced by the other scripts. `need_servers NAME...` installs those that are missing, with apt or
# Homebrew, and starts none of them as a system service.

# Packages keep some servers off PATH.
for folder in /usr/sbin /usr/lib/postgresql/*/bin /usr/lib/rabbitmq/bin \
  /opt/homebrew/sbin /usr/local/sbin /opt/homebrew/opt/postgresql@17/bin /usr/local/opt/postgresql@17/bin; do
  if [ -d "$folder" ]; then PATH=$PATH:$folder; fi
done
export PATH

has() { command -v "$1" >/dev/null 2>&1; }

is_installed() {
  case $1 in
    redis) has redis-server || has valkey-server ;;
    mariadb) has mariadbd && has mariadb-install-db ;;
    postgresql) has postgres && has initdb ;;
    rabbitmq) has rabbitmq-server ;;
    python3-*) dpkg -s "$1" >/dev/null 2>&1 ;;
    *) has "$1" ;;
  esac
}

apt_package() {
  case $1 in
    redis | mariadb | rabbitmq) echo "$1-server" ;;
    cc) echo build-essential ;;
    nginx) echo nginx-light ;;
    *) echo "$1" ;;
  esac
}

brew_package() {
  case $1 in
    postgresql) echo postgresql@17 ;;
    nutcracker) echo twemproxy ;;
    faketime) echo libfaketime ;;
    *) echo "$1" ;;
  esac
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Debian starts a server when it is installed, and again at each boot. policy-rc.d is its switch
# for the first, and `systemctl disable` undoes the second.
install_with_apt() (
  policy=/usr/sbin/policy-rc.d
  if [ -e "$policy" ]; then as_root mv "$policy" "$policy.before-flashops"; fi
  # shellcheck disable=SC2317 # the trap calls it
  restore() {
    as_root rm -f "$policy"
    if [ -e "$policy.before-flashops" ]; then as_root mv "$policy.before-flashops" "$policy"; fi
  }
  trap restore EXIT
  trap 'exit 1' INT TERM HUP
  printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
  as_root chmod +x "$policy"
  enabled() { if has systemctl; then systemctl list-unit-files --state=enabled --no-legend 2>/dev/null | cut -d' ' -f1; fi; }
  before=$(enabled)
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
  for unit in $(enabled); do
    if ! echo "$before" | grep -qxF "$unit"; then as_root systemctl disable --quiet "$unit"; fi
  done
)

need_servers() {
  if ! has cargo; then
    echo "Rust is missing. Install it from https://rustup.rs, then run this again." >&2
    exit 1
  fi
  if has apt-get; then manager=apt; else manager=brew; fi
  packages=
  for name in cc "$@"; do
    is_installed "$name" || packages="$packages $("${manager}_package" "$name")"
  done
  [ -n "$packages" ] || return 0
  if [ $manager = brew ] && ! has brew; then
    echo "There is neither apt nor Homebrew here. Install these and run this again:$packages" >&2
    exit 1
  fi
  echo "This needs, and will install with $manager:$packages"
  echo "None of them is started or enabled as a system service."
  if [ -t 0 ]; then
    printf 'Go ahead? [y/N] '
    read -r answer
    case $answer in y | Y | yes) ;; *) echo "Nothing was installed." >&2 && exit 1 ;; esac
  fi
  # shellcheck disable=SC2086 # one word for each package
  if [ $manager = apt ]; then install_with_apt $packages; else brew install $packages; fi
  # shellcheck source=/dev/null # finds the folders that have just been made
  . ./scripts/servers.sh
}
