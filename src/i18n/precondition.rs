//! The evidence for each precondition of a write, and the messages of a refusal.

use crate::domain::CampaignId;
use crate::domain::precondition::{CheckStatus, Precondition, PreconditionCheck};
use crate::domain::total_doubt::TotalDoubt;

messages! {
    holds() "holds" "成立";
    assumed() "assumed" "已假定";
    unreadable() "unreadable" "无法读取";
    failed() "failed" "不成立";
    heading() "Preconditions:" "前置条件：";
    others_hold(campaigns) "Every other precondition holds, in {campaigns}." "其余前置条件在 {campaigns}中均成立。";
    refusal_failed(name, evidence) "Precondition {name} failed, so this write was refused. {evidence}"
        "前置条件 {name} 不成立，已拒绝此次写入。{evidence}";
    refusal_unreadable(name, evidence) "Precondition {name} cannot be read, so this write was refused. {evidence} If you have checked it yourself, pass `--assume {name}`."
        "前置条件 {name} 无法读取，已拒绝此次写入。{evidence}如果你已自行确认，可加上 `--assume {name}`。";
    not_evaluated() "a precondition was not evaluated" "有前置条件未经检查";
    unknown_name(name, names) "`{name}` is not a precondition. Use one of: {names}." "`{name}` 不是前置条件。可用的有：{names}。";
    assume_field(names) "To assume, type {names}" "如需假定，请输入 {names}";
    assumed_names(names) "Assumed if unreadable: {names}" "无法读取时假定成立：{names}";

    mapping_holds(orders, total) "{orders} read, no id repeats, and the keys and the total of {total} agree with the config."
        "已读取 {orders}，没有重复的订单号，各键与总量 {total} 均与配置相符。";
    keys_agree(orders) "{orders} read, no id repeats, and the keys agree with the config." "已读取 {orders}，没有重复的订单号，各键均与配置相符。";
    key_is_lost(key) "{key} has no data for this campaign, and no other key has it, so it counts as lost."
        "{key} 中没有此活动的数据，其他键中也没有，因此视为已丢失。";
    repeated_order_id(id, campaign) "[shop] `orders` returns order id {id} more than once in campaign {campaign}, so its units would count twice. Change the query, usually a JOIN, to return one row for each order."
        "[shop] `orders` 在活动 {campaign} 中多次返回订单号 {id}，其件数会被重复计算。请修改查询（通常是 JOIN），使每个订单只返回一行。";
    member_format(key, member, buyer) "{key} has the member `{member}` where the ledger has the buyer id `{buyer}`. Make `buyer` in [shop] `orders` return ids as the holders spell them, or correct [shop.holders] `key`."
        "{key} 中的成员是 `{member}`，而账本中的买家 ID 是 `{buyer}`。请让 [shop] `orders` 的 `buyer` 按占用标记的写法返回，或更正 [shop.holders] `key`。";
    not_units(key, buyer, value) "{key} holds {value} for buyer {buyer}, which is more than the total and so not a number of units. Correct [shop.holders] `form`."
        "{key} 中买家 {buyer} 的值是 {value}，超过了总量，不可能是件数。请更正 [shop.holders] `form`。";
    similar_counter_key(configured, found, value) "[shop.counter] `key` gives {configured}, which does not exist, while {found} holds {value}. Correct the key, or delete {found} if it is obsolete."
        "[shop.counter] `key` 得出的 {configured} 不存在，而 {found} 的值为 {value}。请更正该键；如果 {found} 已废弃，请删除它。";
    similar_holders_key(configured, found, buyer) "[shop.holders] `key` gives {configured}, which has none of the buyers, while {found} has buyer {buyer}. Correct the key, or delete {found} if it is obsolete."
        "[shop.holders] `key` 得出的 {configured} 中没有任何买家，而 {found} 中有买家 {buyer}。请更正该键；如果 {found} 已废弃，请删除它。";
    absent_holders(key) "Redis has no holder at all under {key}. [shop.holders] `key` may be wrong; if it is right, Redis has lost the holders."
        "Redis 的 {key} 下没有任何占用标记。[shop.holders] `key` 可能有误；如果无误，则是 Redis 丢失了占用标记。";
    total_doubt(total, implied, id) "The total is {total}, but remaining plus live units is {implied}, and no store supports the total. If the stock was changed, run `flashops campaign record-total {id} {implied}`, or correct the ledger's total. If {total} is right and [shop] `orders` returns every order, confirm it with `flashops campaign record-total {id} {total}`."
        "总量为 {total}，但剩余加有效件数为 {implied}，且没有任何存储与该总量相符。如果库存被调整过，请运行 `flashops campaign record-total {id} {implied}`，或更正账本中的总量。如果 {total} 无误且 [shop] `orders` 返回了全部订单，请用 `flashops campaign record-total {id} {total}` 确认。";
    will_confirm_total() "Confirm the total" "确认总量";
    opaque_holders(buyers) "The shop's other flags hold data that flashops cannot construct. Have the shop write the flags of these buyers: {buyers}."
        "商城的其他标记中存有 flashops 无法构造的数据。请让商城为这些买家写入标记：{buyers}。";
    shared_holders(buyers) "Other campaigns may use this holders key, and the counter does not lack the units of all these buyers: {buyers}. If [shop] `campaigns` leaves a campaign out, add it. Otherwise remove the holders in Redis."
        "其他活动可能也在使用此占用标记键，且 Redis 库存缺少的件数与这些买家不符：{buyers}。如果 [shop] `campaigns` 遗漏了活动，请将其加入；否则请在 Redis 中删除这些占用标记。";
    orders_before_start(id) "Campaign {id} has orders and no counter, although its start is in the future. Check [shop] `time_zone`."
        "活动 {id} 的开始时间尚未到来，却已有订单且没有 Redis 库存。请检查 [shop] `time_zone`。";
    buyer_undecided() "There is no conclusion, because the config does not match the data." "配置与数据不符，无法得出结论。";
    counter_above_unsold() "The counter is empty, or offers more than the ledger can honour, so the flag stays. Reconcile and apply the whole plan."
        "Redis 库存为空，或多于账本能兑现的数量，因此保留售罄标记。请重新对账并执行完整的计划。";

    is_primary(address) "{address} is the primary." "{address} 是主库。";
    is_replica(address, reading) "{address} is a replica ({reading}), so it may lack the latest orders. Point [database] `url` at the primary."
        "{address} 是从库（{reading}），可能缺少最新的订单。请让 [database] `url` 指向主库。";
    may_be_replica(address, reading) "{address} is writable, but replicates from another server ({reading}), so it may lack the latest orders. Point [database] `url` at the server that the shop writes to."
        "{address} 可写，但正从另一台服务器复制数据（{reading}），可能缺少最新的订单。请让 [database] `url` 指向商城写入的服务器。";
    open_transactions(sessions) "A transaction on the mapped tables stayed open through the quiet window, and may yet commit an order. Session: {sessions}. Wait for it or end it, then run this again."
        "有事务在整个静止观察期间都未结束，且涉及所配置的表，仍可能提交订单。会话：{sessions}。请等待或终止它，再重新运行。";
    live_and_remaining(live, remaining) "live {live}, remaining {remaining}" "有效 {live}，剩余 {remaining}";
    uncommitted_rows(committed, uncommitted) "An open transaction has changed this campaign's rows: {committed} as committed, and {uncommitted} with that transaction. Wait for it or end it, then run this again."
        "有未提交的事务修改了此活动的数据：已提交的是{committed}，计入该事务后是{uncommitted}。请等待或终止它，再重新运行。";
    lock_wait(transaction, table) "Transaction {transaction} waited for a row lock on {table} through the quiet window, and may yet commit an order. End its blocker, then run this again."
        "事务 {transaction} 在整个静止观察期间都在等待 {table} 的行锁，仍可能提交订单。请终止阻塞它的事务，再重新运行。";
    hidden_lock_waits(count) "Row lock waits lasted through the quiet window (Innodb_row_lock_current_waits = {count}), and this user cannot see on which tables. End the blocking transaction, or grant the privileges that show lock waits."
        "整个静止观察期间都有行锁等待（Innodb_row_lock_current_waits = {count}），而此用户看不到涉及哪些表。请终止阻塞的事务，或授予查看锁等待的权限。";
    sqlite_locked(cause) "Another process holds the write lock of the database, and may yet commit an order. Wait for it, then run this again. {cause}"
        "另一个进程持有数据库的写锁，仍可能提交订单。请等待它结束，再重新运行。{cause}";
    sqlite_lock_denied(cause) "Only a user who may write to the database file can tell whether a transaction is open. {cause}"
        "只有对数据库文件有写权限的用户才能判断是否有未结束的事务。{cause}";

    no_claim_yet() "The campaign has not opened, and has no claim, holder or order." "活动尚未开始，也没有任何抢购记录、占用标记或订单。";
    is_synchronous() "[shop] `synchronous` says that claims pass through no queue." "[shop] `synchronous` 表明抢购记录不经过队列。";
    queues_empty(names) "No claim of this campaign is in, or behind, these queues: {names}." "这些队列及其关联队列中都没有此活动的抢购记录：{names}。";
    empty_locations(names) "Its messages can also go to these unmapped queues, which are empty: {names}."
        "其消息还可能进入这些未配置的队列，它们目前为空：{names}。";
    unknown_campaign_field(queue, field, values) "In the queue {queue}, `fields.campaign` = \"{field}\" gives {values}, and none is a campaign's id. Correct the field, or remove it."
        "队列 {queue} 中，`fields.campaign` = \"{field}\" 得出的 {values} 都不是活动编号。请更正该字段，或将其删除。";
    denied_queue_key(key, queue_key) "{key} is named like the queue {queue_key}, and this Redis user may not read it. Add `~{queue_key}*` to the user's ACL."
        "{key} 的名称与队列 {queue_key} 相近，但此 Redis 用户无权读取。请在该用户的 ACL 中加入 `~{queue_key}*`。";
    unmapped_queue_key(key, messages, queue_key) "{key} holds {messages}, and is named like the queue {queue_key}, but no [[queues]] entry has it. Add it as a `key` or `active_key`, or wait until it is empty."
        "{key} 中有 {messages}，名称与队列 {queue_key} 相近，但 [[queues]] 中没有它。请将其配置为 `key` 或 `active_key`，或等待它清空。";

    raise_bound(unsold, total, live) "Stock on sale will not exceed the unsold units, now {unsold}: the total of {total} less {live} live."
        "在售库存不会超过未售件数（当前为 {unsold}）：总量 {total} 减去有效的 {live}。";
    resume_bound(on_sale, taken, total) "{on_sale} on sale, and at most {taken} live or in flight, of a total of {total}."
        "在售 {on_sale}，有效及在途至多 {taken}，总量 {total}。";
    nothing_fits(sum) "{sum} No parked unit fits. Let the queues drain, then resume again." "{sum}暂存的库存都无法上架。请等待队列清空，再重新恢复。";
    units_stay_parked(units) "{units} stay parked, because claims in flight may need them. Resume again when the queues have drained."
        "有 {units}继续暂存，因为在途的抢购记录可能需要它们。请在队列清空后再次恢复。";
    oversell_risk(messages, deducted, id) "{messages} in flight, but only {deducted} out of the counter with no order. If they are this campaign's claims, it will oversell. Run `flashops campaign pause {id}`, and reconcile when the queue has drained."
        "在途的有 {messages}，但已扣减而没有订单的只有 {deducted}。如果它们是此活动的抢购记录，将会超卖。请运行 `flashops campaign pause {id}`，待队列清空后再对账。";

    orders_expired(orders, deadline) "{orders} unpaid for more than {deadline}, in every time zone that the data allows."
        "在数据所允许的每个时区下，都有 {orders}超过 {deadline} 未支付。";
    zone_readings(configured, configured_age, other, other_age) "The newest order is {configured_age} old in {configured}, the `time_zone` of [shop], but {other_age} old in {other}, which is UTC or the SQL server's zone. If the shop writes {other}, set `time_zone` to it."
        "按 [shop] 的 `time_zone`（{configured}），最新的订单创建于 {configured_age} 前；按 UTC 或 SQL 服务器的时区（{other}），则是 {other_age} 前。如果商城写入的是 {other}，请将 `time_zone` 改为它。";
    zone_doubt(orders, readings) "{orders} may not have expired yet. {readings}" "有 {orders}可能尚未过期。{readings}";

    native_mapping() "flashops defines the keys and tables." "键和表均由 flashops 定义。";
    native_queues() "Each holder names its claim, so no claim can be overlooked." "每个占用标记都注明了抢购记录，不会有遗漏。";
    native_total() "The ledger rejects any claim beyond the total." "账本会拒绝超出总量的抢购记录。";
    native_deadlines() "Deadlines are stored in UTC." "期限以 UTC 存储。";

    state_needs_migration(format, cause) "The [state] tables need upgrading to format {format}, which this user may not do. Run `flashops migrate` once as a user who may create tables. {cause}"
        "[state] 的表需要升级到格式 {format}，但此用户无权操作。请用有建表权限的用户运行一次 `flashops migrate`。{cause}";
}

pub fn describe_status(status: CheckStatus) -> String {
    match status {
        CheckStatus::Holds => holds(),
        CheckStatus::Assumed => assumed(),
        CheckStatus::Unreadable => unreadable(),
        CheckStatus::Failed => failed(),
    }
}

pub fn describe_refusal(check: &PreconditionCheck) -> String {
    match check.status {
        CheckStatus::Unreadable => refusal_unreadable(check.precondition, &check.evidence),
        _ => refusal_failed(check.precondition, &check.evidence),
    }
}

/// The numbers have no thousands separators, so that the commands can be pasted.
pub fn describe_total_doubt(campaign: &CampaignId, doubt: TotalDoubt) -> String {
    total_doubt(doubt.total.0, doubt.implied_total.0, campaign)
}

/// Returns why `precondition` holds for every native campaign.
pub fn native_guarantee(precondition: Precondition) -> String {
    match precondition {
        Precondition::MappingValid | Precondition::LedgerCurrent => native_mapping(),
        Precondition::QueuesComplete => native_queues(),
        Precondition::WithinTotal => native_total(),
        Precondition::OrderExpired => native_deadlines(),
    }
}
