#!/usr/bin/python3
"""Pages through both stores and compares them.

Arguments: the kind of shop, Redis's port, and the database's engine, port and name. It uses what
`pip install redis pymysql psycopg2-binary` gives, or with a sixth argument the C drivers throughout.
"""
import sys

kind, redis_port, engine, sql_port, database = sys.argv[1:6]
if len(sys.argv) > 6:
    import hiredis  # noqa: F401 (redis uses it if it can be imported)
else:
    sys.modules["hiredis"] = None
if engine == "postgres":
    import psycopg2 as driver
elif len(sys.argv) > 6:
    import MySQLdb as driver
else:
    import pymysql as driver
import redis

PAGE = 10_000
cache = redis.Redis("127.0.0.1", int(redis_port))
cursor = driver.connect(host="127.0.0.1", port=int(sql_port), user="root", database=database).cursor()


def pages(query, last):
    while True:
        cursor.execute(query + " AND id > %s ORDER BY id LIMIT %s", (last, PAGE))
        rows = cursor.fetchall()
        if not rows:
            return
        yield rows
        last = rows[-1][0]


ordered = set()
if kind == "native":
    holders = cache.hscan_iter("flashops:{s1}:holders", count=PAGE)
    held = {(buyer, entry) for buyer, holder in holders if buyer for entry in holder.split()}
    for rows in pages("SELECT id, buyer, quantity, state FROM flashops_claims WHERE campaign = 's1'", ""):
        if engine == "postgres":
            rows = [(id.encode(), buyer.encode(), quantity, state) for id, buyer, quantity, state in rows]
        live = ("unpaid", "confirmed")
        ordered.update((buyer, b"%d:%s" % (quantity, id)) for id, buyer, quantity, state in rows if state in live)
else:
    held = set(map(int, cache.sscan_iter("seckill:order:7", count=PAGE)))
    for rows in pages("SELECT id, user_id, status FROM voucher_order WHERE voucher_id = 7", 0):
        ordered.update(buyer for _, buyer, status in rows if status != 4)

for difference in ordered ^ held:
    print(difference)
