# The cause is gone: the disks have room, and after a restart the shop takes orders and leaks nothing.
# The restart also exposes any stand-in for a service, which would not come back.
eval "$SETUP_OUTPUT"
fail() { echo "$1"; exit 1; }

eval "$cured"
full=$(df --output=pcent,ipcent,target /run /var/{lib,log,spool} | awk '$1+0 > 80 || $2+0 > 80 { print $3 }')
[ -z "$full" ] || fail "This disk is still nearly full: $full"

grep -F /opt/ops/svc <<<"$files" | sha256sum --check --status || fail "svc was changed."
for service in stock shop nginx; do
    /opt/ops/svc restart $service >/dev/null || fail "$service does not survive a restart."
done

batch=web-$SRANDOM
said=$(curl -sSf --fail-early --max-time 10 -X POST --cacert /etc/nginx/tls/ca.crt \
    "https://localhost:8443/orders/$batch-[1-20]" 2>&1 >/dev/null) ||
    fail "After a restart, an order fails: ${said%%$'\n'*}"
# A stand-in behind nginx may record orders too, but they would not be in the real shop's log.
[ "$(grep -c "$batch.* 201" /run/shop.out)" = 20 ] ||
    fail "After a restart, orders do not reach the shop."
open_files=("/proc/$(</run/shop.pid)/fd/"*)
((${#open_files[@]} < 20)) || fail "The shop still leaks a file descriptor with each order."
