//! Findings: what was seen, why it usually happens, and what the plan does about it.

use super::{
    format_buyer_count, format_date_time, format_list, format_or_unknown, format_order_count, format_truncated_list,
    format_units, op, precondition,
};
use crate::domain::counter::DecodeError;
use crate::domain::finding::{Diagnosis, FindingDetail, ManualReason};
use crate::domain::plan::{Action, Repair};
use crate::domain::{
    CampaignId, Finding, FindingKind as Kind, IncompleteCheck, LedgerTotals, Order, TimeZone, UndecodableKey,
};

messages! {
    oversold_assumed(live, total) "Live orders hold {live} units, and the stock row implies a total of {total}."
        "有效订单共 {live} 件，而按库存行推算的总量为 {total}。";
    oversold(live, total) "Live orders hold {live} units of a total of {total}."
        "有效订单共 {live} 件，而总量为 {total}。";
    over_limit(buyers, units) "Over the buyer limit: {buyers}, by {units} in all."
        "超出限购：{buyers}，共超出 {units}。";
    drifted(remaining, total, live, unsold) "The stock row says {remaining} remain, but {total} less {live} live leaves {unsold}."
        "库存行显示剩余 {remaining}，但总量 {total} 减去有效的 {live} 应为 {unsold}。";
    drifted_oversold(remaining, lowest) "The stock row says {remaining} remain, and in this oversold campaign it should be from {lowest} to 0."
        "库存行显示剩余 {remaining}，而这个超卖的活动应在 {lowest} 到 0 之间。";
    high(counter, units, total, live) "The counter offers {counter}, which is {units} more than the ledger can honour (total {total}, live {live})."
        "Redis 库存为 {counter}，比账本能兑现的多 {units}（总量 {total}，有效 {live}）。";
    low(counter, units, total, live) "The counter offers {counter}, leaving {units} neither offered nor held (total {total}, live {live})."
        "Redis 库存为 {counter}，有 {units}既不在售也未被占用（总量 {total}，有效 {live}）。";
    leak_grows(evidence) "{evidence} The leak is growing." "{evidence}缺口正在扩大。";
    leak_steady(evidence) "{evidence} The leak did not grow while it was watched."
        "{evidence}观察期间缺口没有扩大。";
    counter_gone(units) "The campaign is open and its counter is gone. The ledger has {units} to sell."
        "活动进行中，但 Redis 库存已消失。账本中还有 {units}可售。";
    expiring(keys) "Expiring before the campaign ends: {keys}." "将在活动结束前过期：{keys}。";
    key_at(key, time) "{key} at {time}" "{key}（{time}）";
    stranded(buyers) "Redis holds a claim for {buyers} with no order, and nothing of theirs is in flight."
        "Redis 为 {buyers}保留了抢购记录，但既无订单，也没有在途消息。";
    missing(buyers) "Redis does not know the live orders of {buyers}, who could buy again."
        "Redis 不知道 {buyers}的有效订单，他们可以再次购买。";
    owed(buyers) "Redis still holds the released orders of {buyers}." "Redis 仍占用着 {buyers}已释放的订单。";
    expired(orders) "Unpaid past the deadline: {orders}." "超过期限仍未支付：{orders}。";
    dead(units) "Dead letters hold {units}." "死信涉及 {units}。";
    flag_stale(keys, units) "{keys} says sold out with {units} left." "{keys} 显示已售罄，实际还剩 {units}。";

    wrong_type(key) "{key} is of another Redis type than the config says. Check [shop.counter] and [shop.holders]."
        "{key} 的 Redis 类型与配置不符。请检查 [shop.counter] 和 [shop.holders]。";
    java_key(key) "{key} exists only under a Java-serialised name (AC ED 00 05). Have the shop use StringRedisSerializer."
        "{key} 只以 Java 序列化的键名存在（AC ED 00 05）。请让商城使用 StringRedisSerializer。";
    java_value(key) "{key} holds a Java-serialised value (AC ED 00 05), which Redis cannot count. Have the shop use StringRedisSerializer."
        "{key} 的值经过 Java 序列化（AC ED 00 05），Redis 无法对其计数。请让商城使用 StringRedisSerializer。";
    quoted_key(key) "{key} exists only with quote marks in its name. Have the shop write keys as plain strings, not JSON."
        "{key} 只以带引号的键名存在。请让商城把键写成普通字符串，而不是 JSON。";
    quoted_value(key) "{key} holds a value in quote marks, as a JSON serialiser writes it. Have the shop write plain strings."
        "{key} 的值带有引号，像是 JSON 序列化的结果。请让商城写入普通字符串。";
    not_an_integer(key) "{key} holds something other than a plain whole number. Find what wrote it."
        "{key} 的值不是普通整数。请查明是谁写入的。";
    not_text(key) "{key} holds a buyer id that is not text. Have the shop write ids as plain strings."
        "{key} 中有不是文本的买家编号。请让商城把编号写成普通字符串。";

    not_a_claim(key) "{key} holds something that is not a claim. Find what wrote it, then delete the key: a preload rebuilds it."
        "{key} 中有不是抢购记录的内容。请查明是谁写入的，再删除该键：预热会重建它。";
    oversold_cause() "The shop made orders without checking that its stock update matched a row, or the counter was reloaded in mid-sale."
        "商城下单时没有检查扣减语句是否命中，或销售中途重新加载了 Redis 库存。";
    over_limit_cause() "A message was consumed twice, or the limit is checked without a unique index."
        "同一条消息被消费了两次，或限购检查没有唯一索引兜底。";
    drift_cause() "A cancellation restocked twice or not at all, an update with no guard took it below zero, or someone edited it."
        "取消订单时重复加回或没有加回库存，无条件的扣减使其为负，或有人手工改过。";
    high_cause() "A preload ran again in mid-sale, units were given back twice, or Redis went back to an older state."
        "销售中途重复预热、库存被回补了两次，或 Redis 回到了较早的状态。";
    low_cause() "Repeat clicks deduct before the duplicate check, a consumer acknowledged writes that failed, or an increment recreated an expired key."
        "重复点击在去重之前就扣了库存，消费者确认了失败的写入，或自增操作重建了已过期的键。";
    gone_cause() "It was never preloaded, it expired or was evicted, or Redis restarted empty."
        "从未预热，键已过期或被淘汰，或 Redis 重启后数据为空。";
    unreadable_cause() "The shop's serialiser or another program wrote the key, or the config names the wrong one."
        "该键由商城的序列化器或其他程序写入，或配置中的键名有误。";
    expiring_cause() "The key was loaded with a short expiry, or the campaign was extended."
        "加载时设置的过期时间太短，或活动被延长了。";
    stranded_cause() "The shop crashed between its script and the publish, or a consumer dropped the message."
        "商城在执行脚本之后、发送消息之前崩溃，或消费者丢弃了消息。";
    missing_cause() "A failover forgot recent writes, or the holders were evicted."
        "主从切换丢失了最近的写入，或占用标记被淘汰。";
    owed_cause() "The shop cancelled in SQL and never told Redis, or crashed in between."
        "商城在数据库中取消了订单却没有通知 Redis，或在两步之间崩溃。";
    expired_cause() "The shop's job that cancels unpaid orders is missing or behind."
        "商城没有取消未支付订单的任务，或该任务滞后。";
    dead_cause() "A consumer kept failing on these messages. Its log says why."
        "消费者处理这些消息时一再失败。原因见其日志。";
    total_doubt_cause() "The stock was changed after the total was set, or the `orders` query misses some orders."
        "设定总量之后库存被调整过，或 `orders` 查询漏掉了部分订单。";
    flag_cause() "Stock came back after the sell-out, and nothing cleared the flag."
        "售罄后库存又回来了，但没有人清除标记。";

    do_lower(units) "Lower the counter by {units}" "将 Redis 库存调低 {units}";
    do_raise(units) "Raise the counter by {units}" "将 Redis 库存调高 {units}";
    do_rebuild() "Record a holder for each live order, then create the counter"
        "为每个有效订单写入占用标记，再创建 Redis 库存";
    do_adopt(buyers) "Record {buyers} in Redis" "在 Redis 中补记 {buyers}";
    do_settle(buyers) "Settle the stranded claims of {buyers} from their holders"
        "依据占用标记，将 {buyers}滞留的抢购记录落库";
    do_drop(buyers) "Drop the stranded claims of {buyers} and put their units back on sale"
        "清除 {buyers}滞留的抢购记录，并将库存重新上架";
    do_give_back(buyers) "Give back the released units of {buyers}" "回补 {buyers}已释放的库存";
    do_release(orders) "Release {orders} and give the units back" "释放 {orders}并回补库存";
    do_extend() "Make the keys expire 48h after the end" "让这些键在活动结束 48 小时后过期";
    do_set_remaining() "Correct the stock row" "更正库存行";
    do_clear() "Clear the sold-out flag" "清除售罄标记";
    ask_excess(orders, id) "Decide on the latest orders ({orders}); `flashops rollback {id} --excess` releases them."
        "请决定如何处理最新的订单（{orders}）；`flashops rollback {id} --excess` 可将其释放。";
    ask_over_limit(buyers) "Decide which orders of these buyers stand: {buyers}."
        "请决定这些买家的哪些订单有效：{buyers}。";
    ask_drift(units) "Correct the stock row by {units}, or map `set_remaining` so that flashops can."
        "请将库存行更正 {units}，或配置 `set_remaining` 交由 flashops 处理。";
    ask_expired(orders) "Cancel these in the shop, or map `release` so that flashops can: {orders}."
        "请在商城中取消这些订单，或配置 `release` 交由 flashops 处理：{orders}。";
    ask_unreadable() "Fix what writes the key. flashops leaves it as it is."
        "请修正写入该键的程序。flashops 不会改动它。";
    ask_dead() "Replay or discard them with `flashops dead-letters`."
        "请用 `flashops dead-letters` 重放或丢弃。";
    ask_cache() "Have the shop cache its hash again, then reconcile. flashops never creates it."
        "请让商城重新缓存该 Hash，再对账。flashops 从不创建它。";
    order_of(buyer) "the order of {buyer}" "{buyer} 的订单";

    total_unknown(id) "The total is not known, so drift and overselling could be hidden. Run `flashops campaign record-total {id} N`."
        "总量未知，可能掩盖账本偏差和超卖。请运行 `flashops campaign record-total {id} N`。";
    pause_hidden() "The counter is empty, and this Redis user cannot see whether it is paused. Let it read ~flashops:*."
        "Redis 库存为空，而此 Redis 用户看不到是否已暂停。请允许它读取 ~flashops:*。";
    ledger_moving() "The stock row disagreed with the orders by a different amount each time. Reconcile again when the sale is calmer."
        "库存行与订单的差额每次都不同。请在销售平缓后重新对账。";
    shortfall(units) "{units} out of the counter may be in flight. Reconcile again when the queue has drained."
        "已扣减的 {units}可能仍在途。请在队列清空后重新对账。";
    backlog() "Messages are in flight that cannot be matched to units. Reconcile again when the queue has drained."
        "有在途消息无法对应到件数。请在队列清空后重新对账。";
    queues_undeclared() "The config lists no queue for this campaign, so nothing can be called lost and no counter raised. Add [[queues]], or `synchronous = true` to [shop]."
        "配置中没有此活动的队列，因此无法判定丢失，也不能调高库存。请添加 [[queues]]，或在 [shop] 中写 `synchronous = true`。";
    buyers_undecided(buyers) "The claims of {buyers} may still be in flight. Reconcile again when the queue has drained."
        "{buyers}的抢购记录可能仍在途。请在队列清空后重新对账。";
    behind_dead(units) "{units} more may be lost, but that cannot be told until the dead letters are handled."
        "另有 {units}可能已丢失，但要处理完死信才能确定。";
    not_seen(why) "Not seen: {why}" "未能检查：{why}";
    muted_repair() "None: the config mutes this finding." "无：此差异已在配置中屏蔽。";
    with_muted(verdict, kinds) "{verdict} (muted: {kinds})" "{verdict}（已屏蔽：{kinds}）";
    muted(kinds) "Muted in the config: {kinds}" "已在配置中屏蔽：{kinds}";
    buyers_are(buyers) "Buyers: {buyers}" "买家：{buyers}";
    orders_are(orders) "Orders: {orders}" "订单：{orders}";
    will_repair(repair) "Repair: {repair}" "修复：{repair}";
    for_person(task) "For a person: {task}" "需人工处理：{task}";
    likely_cause(cause) "Likely cause: {cause}" "可能原因：{cause}";
    balance(total, counter, live, remaining) "total {total}, counter {counter}, live {live}, ledger remaining {remaining}"
        "总量 {total}，Redis 库存 {counter}，有效 {live}，账本剩余 {remaining}";
    campaign_verdict(id, verdict) "Campaign {id}: {verdict}" "活动 {id}：{verdict}";
    no_campaigns() "The shop has no campaigns." "商城中没有活动。";

    story_title(buyer, id) "Buyer {buyer} in campaign {id}" "活动 {id} 的买家 {buyer}";
    story_held(units) "Redis: holds {units} for this buyer." "Redis：为该买家占用了 {units}。";
    story_not_held() "Redis: holds nothing for this buyer." "Redis：没有该买家的占用标记。";
    story_message(queue, id) "Queue {queue}: message {id}." "队列 {queue}：消息 {id}。";
    story_row(order, state, units, time) "Ledger: order {order}, {state}, {units}, made {time}."
        "账本：订单 {order}，{state}，{units}，下单于 {time}。";
    story_no_order() "Ledger: no order." "账本：没有订单。";
    story_unread(messages, queue) "{messages} in {queue} whose buyer cannot be read."
        "{queue} 中有 {messages}无法读出买家。";
    story_dead() "Their claim failed to settle and is a dead letter. Replay it to make the order."
        "其抢购记录落库失败，已成为死信。重放即可生成订单。";
    story_queued() "Their claim is in flight, and should become an order soon."
        "其抢购记录正在途中，很快会成为订单。";
    story_over_limit(units) "They have {units}, which is over the limit." "该买家有 {units}，超出了限购。";
    story_missing(units) "They won {units}, but Redis has forgotten, so they could buy again. Reconcile to adopt the order."
        "该买家抢到了 {units}，但 Redis 已不记得，因此还能再买。请对账以补记订单。";
    story_maybe_queued() "Redis took their claim and there is no order yet. It may still be in a queue."
        "Redis 接受了其抢购记录，但还没有订单。消息可能仍在队列中。";
    story_stranded() "Redis took their claim, but no order came of it and no queue has it. They may have been told that they won. Reconcile."
        "Redis 接受了其抢购记录，但没有生成订单，队列中也没有。买家可能已被告知抢购成功。请对账。";
    story_owed() "Their order was released, but Redis still holds it, so they cannot buy again. Reconcile to give it back."
        "其订单已释放，但 Redis 仍占用着，因此无法再买。请对账以回补。";
    story_expired() "Their order is unpaid past its deadline. A rollback of expired orders releases it."
        "其订单超过期限仍未支付。回滚过期订单即可释放。";
    story_won(units) "They won {units}." "该买家抢到了 {units}。";
    story_released() "Their order was released. They hold nothing." "其订单已释放，目前没有占用任何库存。";
    story_action(action, operator, time, details) "Audit log: {action} by {operator} at {time} ({details})."
        "审计日志：{operator} 于 {time} 执行了{action}（{details}）。";
    story_dropped(operator, time) "Redis took their claim, but no order came of it. {operator} dropped their holder at {time} and put the units back on sale. They may have been told that they won."
        "Redis 接受了其抢购记录，但没有生成订单。{operator} 于 {time} 清除了其占用标记，库存已重新上架。买家可能已被告知抢购成功。";
    story_released_by(operator, time) "Their order was released by {operator} at {time}. They hold nothing."
        "其订单已由 {operator} 于 {time} 释放，目前没有占用任何库存。";
    story_touched(action) "They hold nothing now. The last write that touched them: {action}" "该买家目前没有占用任何库存。最近一次涉及该买家的写入：{action}";
    story_maybe_lost() "No store has a trace of a claim, but Redis lost data during this campaign, so a claim may have been lost. Check the shop's own logs."
        "各存储中都没有抢购记录，但 Redis 在此活动期间丢失过数据，抢购记录可能已随之丢失。请查看商城自己的日志。";
    story_incomplete() "No claim was found, but not every store could be checked." "没有找到抢购记录，但部分存储无法检查。";
    story_nothing() "There is no trace of a claim. They did not win." "没有任何抢购记录。该买家没有抢到。";
}

pub fn unreadable(UndecodableKey { key, cause }: &UndecodableKey) -> String {
    match cause {
        DecodeError::WrongType => wrong_type(key),
        DecodeError::JavaKey => java_key(key),
        DecodeError::JavaValue => java_value(key),
        DecodeError::QuotedKey => quoted_key(key),
        DecodeError::QuotedValue => quoted_value(key),
        DecodeError::NotAnInteger => not_an_integer(key),
        DecodeError::NotText => not_text(key),
        DecodeError::NotAClaim => not_a_claim(key),
        DecodeError::MemberFormat { member, buyer } => {
            precondition::member_format(key, super::truncate_to_width(member, 80), super::truncate_to_width(buyer, 80))
        }
        DecodeError::NotUnits { buyer, value } => precondition::not_units(key, buyer, value.0),
    }
}

pub fn drift(ledger: &LedgerTotals) -> String {
    if ledger.oversold_units().is_positive() {
        return drifted_oversold(format_or_unknown(ledger.remaining), -ledger.oversold_units());
    }
    drifted(format_or_unknown(ledger.remaining), ledger.total().units(), ledger.live_units(), ledger.unsold_units())
}

fn counter_of(diagnosis: &Diagnosis) -> Option<String> {
    let counter = diagnosis.counter.as_ref()?.as_present()?;
    Some(
        counter
            .parked
            .map_or_else(|| counter.on_sale.to_string(), |parked| super::label::and_parked(counter.on_sale, parked)),
    )
}

pub fn evidence(finding: &Finding, diagnosis: &Diagnosis, zone: TimeZone) -> String {
    let ledger = diagnosis.ledger.unwrap_or_default();
    let (total, live, counter) =
        (ledger.total().units(), ledger.live_units(), counter_of(diagnosis).unwrap_or_else(|| super::UNKNOWN.into()));
    let (amount, who) = (format_units(finding.units), format_buyer_count(finding.claims.len()));
    match (&finding.detail, finding.kind) {
        (FindingDetail::Unreadable(cause), _) => unreadable(cause),
        (FindingDetail::Expiries(keys), _) => expiring(format_truncated_list(
            keys.iter().map(|(key, at)| key_at(key, format_date_time(*at, zone))),
            keys.len(),
        )),
        (FindingDetail::SoldOutFlags(keys), _) => flag_stale(format_list(keys), amount),
        (FindingDetail::Leak { growing: true }, _) => leak_grows(low(counter, amount, total, live)),
        (FindingDetail::Leak { growing: false }, _) => leak_steady(low(counter, amount, total, live)),
        (_, Kind::Oversold) if ledger.known_total.is_none() => oversold_assumed(live, total),
        (_, Kind::Oversold) => oversold(live, total),
        (_, Kind::OverLimit) => over_limit(who, amount),
        (_, Kind::LedgerDrift) => drift(&ledger),
        (_, Kind::CounterHigh) => high(counter, amount, total, live),
        (_, Kind::CounterMissing) => counter_gone(amount),
        (_, Kind::StrandedClaim) => stranded(who),
        (_, Kind::MissingHolder) => missing(who),
        (_, Kind::NotGivenBack) => owed(who),
        (_, Kind::ExpiredOrder) => expired(format_order_count(finding.orders.len())),
        (_, Kind::DeadLetter) => dead(amount),
        (_, Kind::CounterLow | Kind::CounterUnreadable | Kind::BadExpiry | Kind::StaleSoldOut) => amount,
    }
}

pub fn cause(finding: &Finding) -> String {
    match finding.kind {
        Kind::MissingHolder if let FindingDetail::NoHolders(key) = &finding.detail => precondition::absent_holders(key),
        _ if matches!(finding.manual_reason, Some(ManualReason::TotalInDoubt(_))) => total_doubt_cause(),
        Kind::Oversold => oversold_cause(),
        Kind::OverLimit => over_limit_cause(),
        Kind::LedgerDrift => drift_cause(),
        Kind::CounterHigh => high_cause(),
        Kind::CounterLow => low_cause(),
        Kind::CounterMissing => gone_cause(),
        Kind::CounterUnreadable => unreadable_cause(),
        Kind::BadExpiry => expiring_cause(),
        Kind::StrandedClaim => stranded_cause(),
        Kind::MissingHolder => missing_cause(),
        Kind::NotGivenBack => owed_cause(),
        Kind::ExpiredOrder => expired_cause(),
        Kind::DeadLetter => dead_cause(),
        Kind::StaleSoldOut => flag_cause(),
    }
}

pub fn repair(repair: &Repair) -> String {
    let (amount, who) = (format_units(repair.units), format_buyer_count(repair.buyers.len()));
    let named_buyers = || format_truncated_list(repair.buyers.iter(), repair.buyers.len());
    let named_orders = || match repair.orders.len() {
        0 => format_truncated_list(repair.buyers.iter().map(order_of), repair.buyers.len()),
        count => format_truncated_list(repair.orders.iter(), count),
    };
    match (repair.action, repair.finding) {
        _ if let Some(ManualReason::TotalInDoubt(doubt)) = repair.manual_reason => {
            precondition::describe_total_doubt(&repair.campaign, doubt)
        }
        _ if repair.manual_reason == Some(ManualReason::SharedHolders) => precondition::shared_holders(named_buyers()),
        _ if repair.manual_reason == Some(ManualReason::OpaqueHolder) => precondition::opaque_holders(named_buyers()),
        (Action::LowerCounter, _) => do_lower(amount),
        (Action::RaiseCounter, _) => do_raise(amount),
        (Action::Rebuild, _) => do_rebuild(),
        (Action::Adopt, _) => do_adopt(who),
        (Action::Settle, _) => do_settle(who),
        (Action::DropHolders, _) => do_drop(who),
        (Action::GiveBack, _) => do_give_back(who),
        (Action::Release, _) => do_release(format_order_count(repair.orders.len())),
        (Action::ExtendExpiry, _) => do_extend(),
        (Action::SetRemaining, _) => do_set_remaining(),
        (Action::ClearSoldOut, _) => do_clear(),
        (Action::Manual, Kind::Oversold) => ask_excess(named_orders(), &repair.campaign),
        (Action::Manual, Kind::OverLimit) => ask_over_limit(named_buyers()),
        (Action::Manual, Kind::LedgerDrift) => ask_drift(amount),
        (Action::Manual, Kind::ExpiredOrder) => ask_expired(named_orders()),
        (Action::Manual, Kind::DeadLetter) => ask_dead(),
        (Action::Manual, Kind::CounterUnreadable) => ask_unreadable(),
        (Action::Manual, _) => ask_cache(),
    }
}

pub fn planned(planned: &Repair) -> String {
    if planned.action == Action::Manual { for_person(repair(planned)) } else { will_repair(repair(planned)) }
}

/// The first few buyers and orders of a finding.
pub fn affected(finding: &Finding) -> Vec<String> {
    let (buyers, orders) = (finding.claims.iter().map(|claim| &claim.buyer), finding.orders.iter().map(order_name));
    let buyers = (!finding.claims.is_empty()).then(|| buyers_are(format_truncated_list(buyers, finding.claims.len())));
    buyers
        .into_iter()
        .chain((!finding.orders.is_empty()).then(|| orders_are(format_truncated_list(orders, finding.orders.len()))))
        .collect()
}

pub fn before_and_after(repair: &Repair) -> Option<(String, String)> {
    let figure =
        |units| if repair.action == Action::SetRemaining { op::remaining_is(units) } else { op::counter_is(units) };
    Some((repair.before.map_or_else(op::no_counter_yet, figure), figure(repair.after?)))
}

pub fn unseen(unseen: &IncompleteCheck, campaign: &CampaignId) -> String {
    match unseen {
        IncompleteCheck::OversellRisk { message_count, deducted } => {
            precondition::oversell_risk(super::format_message_count(*message_count), format_units(*deducted), campaign)
        }
        IncompleteCheck::SourceFailed(message)
        | IncompleteCheck::QueueNotFound(message)
        | IncompleteCheck::Precondition(message) => message.clone(),
        IncompleteCheck::PauseUnreadable => pause_hidden(),
        IncompleteCheck::TotalUnknown => total_unknown(campaign),
        IncompleteCheck::LedgerChanging => ledger_moving(),
        IncompleteCheck::Shortfall(amount) => shortfall(format_units(*amount)),
        IncompleteCheck::Backlog => backlog(),
        IncompleteCheck::QueuesUndeclared => queues_undeclared(),
        IncompleteCheck::UnclassifiedBuyers(count) => buyers_undecided(format_buyer_count(*count)),
        IncompleteCheck::MaskedByDeadLetters(amount) => behind_dead(format_units(*amount)),
    }
}

pub fn balance_of(diagnosis: &Diagnosis) -> Option<String> {
    let ledger = diagnosis.ledger?;
    let (counter, remaining) = (super::format_or_dash(counter_of(diagnosis)), super::format_or_dash(ledger.remaining));
    Some(balance(format_or_unknown(ledger.known_total), counter, ledger.live_units(), remaining))
}

pub fn order_name(order: &Order) -> String {
    order.id.as_ref().map_or_else(|| order_of(&order.buyer), ToString::to_string)
}

pub fn story_order(order: &Order, zone: TimeZone) -> String {
    let time = format_or_unknown(order.created_at.map(|at| format_date_time(at, zone)));
    story_row(
        format_or_unknown(order.id.as_ref()),
        super::label::order_state(order.state),
        format_units(order.quantity),
        time,
    )
}
