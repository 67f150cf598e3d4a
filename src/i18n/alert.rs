//! One sentence for each alert: what is wrong, the likely cause, and the next step.

messages! {
    not_preloaded(id, wait) "Campaign {id} opens in {wait} and has no counter. Preload it."
        "活动 {id} 将在 {wait} 后开始，但还没有 Redis 库存。请预热。";
    open_not_preloaded(id) "Campaign {id} is open and has no counter, so nobody can buy. Preload it."
        "活动 {id} 已开始，但没有 Redis 库存，无人能下单。请预热。";
    counter_vanished(id) "The counter of campaign {id} is gone in mid-sale: expired, evicted or lost in a restart. Reconcile to rebuild it."
        "活动 {id} 的 Redis 库存在销售中途消失：可能已过期、被淘汰或随重启丢失。请对账以重建。";
    counter_rose(id, units) "The counter of campaign {id} rose by {units} that no release explains. Someone may have preloaded again. Reconcile now."
        "活动 {id} 的 Redis 库存增加了 {units}，且没有对应的释放。可能有人重复预热。请立即对账。";
    negative_stock(id, remaining) "The ledger of campaign {id} has {remaining} remaining, so its stock update has no guard. Pause it, then reconcile."
        "活动 {id} 的账本剩余为 {remaining}，说明扣减库存的语句没有条件保护。请先暂停，再对账。";
    oversold(id, units) "Campaign {id} is oversold by {units}. Stop the sale, and reconcile to list the latest orders."
        "活动 {id} 超卖了 {units}。请停止销售，并对账以列出最新的订单。";
    pause_undone(id, units) "The pause of campaign {id} was undone: its counter was set again and offers {units}. The shop may have restarted. Pause again with `flashops campaign pause {id}`."
        "活动 {id} 的暂停已失效：Redis 库存被重新设置，现有 {units}可售。商城可能重启过。请用 `flashops campaign pause {id}` 再次暂停。";
    on_sale_during_pause(id, units) "Campaign {id} has {units} on sale during its pause. A shop gives released units back to the counter, where buyers can take them. Pause again with `flashops campaign pause {id}` to park them."
        "活动 {id} 在暂停期间仍有 {units}可售。商城会把释放的库存回补到 Redis，买家仍能抢到。请用 `flashops campaign pause {id}` 再次暂停，将其暂存。";
    pause_undone_label() "pause undone" "暂停失效";
    pause_again() "on sale: pause again" "仍在销售：请再次暂停";
    oversell_ahead(id, units, counter, queued, available) "Campaign {id} is heading for an oversell of {units}: counter {counter} + queued {queued} exceeds the {available} left in the ledger. Pause it with `flashops campaign pause {id}`, then reconcile."
        "活动 {id} 即将超卖 {units}：Redis 库存 {counter} + 排队中 {queued} 超过了账本剩余的 {available}。请用 `flashops campaign pause {id}` 暂停，再对账。";
    oversell_queued(id, units, queued, available) "Campaign {id} is heading for an oversell of {units}: queued {queued} exceeds the {available} left in the ledger. Nothing is on sale, so a pause cannot prevent it. Stop the shop's consumers unless they check the stock, then reconcile."
        "活动 {id} 即将超卖 {units}：排队中 {queued} 超过了账本剩余的 {available}。已无库存可售，暂停无法阻止超卖。除非消费者会校验库存，否则请先停止消费者，再对账。";
    backlog_growing(queue, span, depth) "The backlog of {queue} has grown for {span}, to {depth}. Consumers are too few or too slow: check Pools, then add some."
        "{queue} 的积压已持续增长 {span}，达到 {depth}。消费者太少或太慢：请先查看连接池，再增加消费者。";
    backlog_behind_pool(queue, span, pool) "The backlog of {queue} has grown for {span} while the pool {pool} is full. More consumers will not help."
        "{queue} 的积压已持续增长 {span}，同时连接池 {pool} 已满。增加消费者无济于事。";
    no_consumers(queue, messages) "Nobody reads {queue}, which holds {messages}. Restart the shop's consumers."
        "{queue} 中有 {messages}，却无人消费。请重启商城的消费者。";
    orders_lost(queue, acknowledged, settled, deadlocks, prefetch) "{queue} acknowledged {acknowledged} messages, but only {settled} units became orders (deadlocks {deadlocks}, prefetch {prefetch}). A consumer acknowledges failed writes: pause, and read its log."
        "{queue} 确认了 {acknowledged} 条消息，但只有 {settled} 件成为订单（死锁 {deadlocks}，预取 {prefetch}）。有消费者在写入失败后仍然确认：请暂停并查看其日志。";
    dead_letters(queue, messages) "{queue} holds {messages} that failed to settle. Fix the cause, then replay them from Queues."
        "{queue} 中有 {messages}落库失败。请排除原因，再到队列页重放。";
    broker_blocked(queue, why) "Claims for {queue} are stuck inside publishers: {why}. Free its memory or disk, and raise no counter meanwhile."
        "发往 {queue} 的抢购记录卡在生产者内部：{why}。请释放内存或磁盘，其间不要调高 Redis 库存。";
    pool_full(pool, used, waiting) "The pool {pool} is full at {used}, with {waiting} waiting. Look on Pools for a blocking transaction before raising its limit."
        "连接池 {pool} 已用满 {used}，另有 {waiting} 个在等待。调高上限之前，请先到连接池页查找阻塞的事务。";
    lock_waits(server, count) "{count} transactions wait for row locks in {server}, probably on the stock row. Look on Pools for the oldest blocker."
        "{server} 中有 {count} 个事务在等待行锁，多半是库存行。请到连接池页查看最早的阻塞者。";
    deadlocks(server, count, span) "{server} had {count} deadlocks in {span}. Check that the consumer retries them, and lower its concurrency."
        "{server} 在 {span} 内发生了 {count} 次死锁。请确认消费者会重试，并降低其并发。";
    redis_restarted() "Redis restarted or failed over, and may have forgotten claims. Reconcile every open campaign."
        "Redis 发生了重启或主从切换，可能丢失了抢购记录。请对所有进行中的活动对账。";
    redis_evicts(keys) "Redis evicted {keys}, and counters or holders may be among them. Raise maxmemory, then reconcile."
        "Redis 淘汰了 {keys}，其中可能有库存或占用标记。请调高 maxmemory，再对账。";
    redis_nearly_full(share) "Redis uses {share} of maxmemory, and will soon evict keys or refuse claims. Raise the limit or trim old streams."
        "Redis 已用掉 maxmemory 的 {share}，即将淘汰键或拒绝抢购。请调高上限或清理旧的 Stream。";
    failing(service, share) "{service} fails {share} of its requests. Check Pools and its log."
        "{service} 有 {share} 的请求失败。请查看连接池页和它的日志。";
    slow(service, time) "{service} takes {time} to answer. Check Pools for a full pool or a blocking transaction."
        "{service} 的响应时间为 {time}。请到连接池页查看是否有池已满或事务阻塞。";
    source_silent(name) "No reading has come for a while. Check {name} and the network to it."
        "已有一段时间读不到数据。请检查 {name} 及其网络。";
    over(message) "No longer so: {message}" "已恢复：{message}";
    runbook(anchor) "docs/runbook.md#{anchor}" "docs/runbook.md#{anchor}";
    notice(state, name, message, runbook) "flashops {state} {name}: {message} ({runbook})"
        "flashops {state} {name}：{message}（{runbook}）";
    delayed_notice(notice, time) "{notice} [delayed, from {time}]" "{notice} [延迟送达，发生于 {time}]";
    webhook_rate_limited(reply) "The webhook is over its rate limit: {reply}. The alerts are kept and will be posted again. Check whether another program posts to the same webhook."
        "Webhook 已被限流：{reply}。告警已保留，稍后会重新发送。请检查是否有其他程序使用同一个 Webhook。";
    notification_dropped(name, attempt_count) "The webhook rejected the `{name}` event as invalid {attempt_count} times, so it is dropped and later events are posted. It remains in this log and in `flashops audit`."
        "Webhook 连续 {attempt_count} 次认定 `{name}` 事件无效，已丢弃该事件并继续发送后续事件。它仍保留在本日志和 `flashops audit` 中。";
    invalid_outbox_row(id, cause) "Cannot decode row {id} of flashops_alerts: {cause}. Delete that row in SQL."
        "无法解析 flashops_alerts 中的 {id} 行：{cause}。请用 SQL 删除该行。";
    reconcile_incomplete(id, attempt_count) "The end-of-sale reconcile of campaign {id} is still incomplete after {attempt_count} attempts. Run `flashops reconcile {id}` for the cause."
        "活动 {id} 的结束对账在尝试 {attempt_count} 次后仍不完整。请运行 `flashops reconcile {id}` 查看原因。";
    reconciled(id, kinds) "A reconcile of campaign {id} found: {kinds}. Run `flashops reconcile {id}`."
        "活动 {id} 对账发现：{kinds}。请运行 `flashops reconcile {id}`。";
}
