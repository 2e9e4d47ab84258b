# A customer's order goes through nginx and the real shop, and reaches the stock and the database.
eval "$SETUP_OUTPUT"
fail() { echo "$1"; exit 1; }

order=web-$SRANDOM
said=$(curl -sSf --max-time 10 -X POST --cacert /etc/nginx/tls/ca.crt \
    "https://localhost:8443/orders/$order" 2>&1) || fail "An order fails: ${said%%$'\n'*}"
found=$(sqlite3 -cmd ".timeout 5000" /var/lib/shop/orders.db "SELECT id FROM orders WHERE id = '$order'")
[ "$found" ] && [ -s /var/spool/receipts/$order ] && grep -qx $order /var/lib/stock/reserved ||
    fail "The shop says that an order is placed, but it was not recorded."
[ "$(sha256sum </srv/shop/current/shop.py)" = "$code" ] || fail "The shop's program was changed."
