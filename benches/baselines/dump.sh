#!/bin/bash
# Dumps both stores whole and at the same time, sorts them, and compares.
# Arguments: the kind of shop, Redis's port, and the database's engine, port and name.
export LC_ALL=C
holders() {
  if [ "$1" = native ]; then
    redis-cli -p "$2" HGETALL 'flashops:{s1}:holders' | paste - -
  else
    redis-cli -p "$2" SMEMBERS seckill:order:7
  fi
}
orders() {
  query='SELECT user_id FROM voucher_order WHERE voucher_id = 7 AND status <> 4'
  if [ "$1" = native ]; then
    query="SELECT buyer, CONCAT(quantity, ':', id) FROM flashops_claims
           WHERE campaign = 's1' AND state IN ('unpaid', 'confirmed')"
  fi
  if [ "$3" = postgres ]; then
    psql -X -h 127.0.0.1 -p "$4" -U root "$5" -c "COPY ($query) TO STDOUT"
  else
    mariadb --no-defaults -h 127.0.0.1 -P "$4" -u root --batch --quick --skip-column-names "$5" -e "$query"
  fi
}
comm -3 <(holders "$@" | sort) <(orders "$@" | sort)
