#!/bin/sh
# Installs whichever programs the tests need and PATH lacks. Afterwards, put FOLDER/bin on PATH.
# As root on Debian it takes Debian's packages. The rest comes from conda-forge, with micromamba.
set -eu

folder=${1:?usage: install-tools.sh FOLDER}
PATH=$folder/bin:$PATH

# A program, its Debian package, and its conda-forge package. A dash where there is none to use.
tools='
bwrap           bubblewrap    bubblewrap
chromium        chromium      -
docker-compose  -             docker-compose
firefox         firefox-esr   -
kubectl         -             kubernetes-client
luacheck        lua-check     -
make            make          make
openssl         openssl       openssl
pgrep           procps        procps-ng
prometheus      prometheus    -
promtool        prometheus    -
redis-cli       redis-tools   redis-server
redis-server    redis-server  redis-server
setpriv         util-linux    -
weed            -             seaweedfs
zstd            zstd          zstd
'

has() {
    # Compose is often a plug-in of Docker's, and a docker-compose before 2 is too old.
    case $1 in
        docker-compose) { docker compose version || docker-compose version --format json; } >/dev/null 2>&1 ;;
        *) command -v "$1" >/dev/null ;;
    esac
}

# That column of the table, for each program that is still missing.
missing() {
    echo "$tools" | while read -r row; do
        [ -z "$row" ] || has "${row%% *}" || echo "$row"
    done | awk -v column="$1" '$column != "-" { print $column }' | sort -u | xargs
}

# shellcheck disable=SC2086  # One word for each package.
if packages=$(missing 2) && [ -n "$packages" ] && [ "$(id -u)" = 0 ] && has apt-get; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
fi

# shellcheck disable=SC2086
if packages=$(missing 3) && [ -n "$packages" ] && has micromamba; then
    [ -d "$folder/conda-meta" ] && verb=install || verb=create
    micromamba "$verb" -y -q -p "$folder" --override-channels -c conda-forge $packages
fi

if programs=$(missing 1) && [ -n "$programs" ]; then
    echo "Still missing: $programs." >&2
    echo "Install Chromium, Firefox, luacheck and Prometheus with your system's package manager." >&2
    echo "For any other, put micromamba on PATH and run this again." >&2
    exit 1
fi
