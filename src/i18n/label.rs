//! Single words and headings that several screens, tables and reports share.

use crate::domain::{OrderState, Phase, Verdict};

messages! {
    open() "open" "进行中";
    upcoming() "upcoming" "未开始";
    ended() "ended" "已结束";
    paused() "paused" "已暂停";
    sold_out() "sold out" "已售罄";
    confirmed() "confirmed" "已确认";
    unpaid() "unpaid" "未支付";
    released() "released" "已释放";
    rejected() "rejected" "已拒绝";
    closed() "closed" "已关闭";
    item() "item" "商品";
    stock() "main stock" "主库存";
    blocked() "blocked" "封禁对象";
    since() "since" "起始时间";
    in_flight() "in flight" "在途";
    left() "left" "剩余";
    parked() "parked" "暂存";
    and_parked(on_sale, parked) "{on_sale} +{parked} parked" "{on_sale} +暂存 {parked}";
    balanced() "balanced" "平账";
    incomplete() "incomplete" "不完整";
    has_findings() "findings" "有差异";
    server(name) "{name} server" "{name} 服务器";

    pending() "connecting" "连接中";
    fresh() "fresh" "正常";
    stale() "stale" "过时";
    failed() "failed" "失败";
    unsupported() "unsupported" "不支持";
    done() "done" "完成";
    not_needed() "not needed" "无需处理";
    for_person() "for a person" "需人工";
    refused() "refused" "已拒绝执行";
    cancelled() "cancelled" "已取消";
    unknown() "unknown" "未知";
    firing() "firing" "告警中";
    cleared() "cleared" "已恢复";
    pass() "ok" "通过";
    note() "note" "提示";
    warn() "warn" "警告";
    fail() "FAIL" "未通过";
    none() "none" "无";
    missing() "missing" "缺失";
    unreadable() "unreadable" "无法读取";
    never() "never" "永不";

    report_title() "Reconciliation report" "对账报告";
    balance() "Balance" "对账等式";
    findings() "Findings" "差异";
    affected() "Affected" "受影响明细";
    plan() "Plan" "修复计划";
    part() "part" "部分";
    campaign() "campaign" "活动";
    name() "name" "名称";
    phase_heading() "phase" "阶段";
    verdict_heading() "verdict" "结论";
    total() "total" "总量";
    counter() "counter" "Redis 库存";
    remaining() "remaining" "账本剩余";
    live() "live" "有效";
    starts() "starts" "开始";
    ends() "ends" "结束";
    when() "when" "倒计时";
    expiry() "expiry" "过期";
    time() "time" "时间";
    not_seen() "not seen" "未能检查";
    finding() "finding" "差异类型";
    units() "units" "件数";
    evidence() "evidence" "依据";
    cause() "likely cause" "可能原因";
    repair() "repair" "修复";
    buyer() "buyer" "买家";

    order() "order" "订单";

    state() "state" "状态";
    deducted_rate() "deducted/s" "扣减/秒";
    settled_rate() "settled/s" "落库/秒";
    rate() "rate" "速率";
    queue() "queue" "队列";
    kind() "kind" "类型";
    ready() "ready" "待消费";
    unacknowledged() "unacked" "未确认";
    oldest() "oldest" "最早";
    rate_in() "in/s" "入/秒";
    rate_out() "out/s" "出/秒";
    drains_in() "drain" "清空";
    consumers() "consumers" "消费者";
    backlog() "backlog" "积压";
    message() "message" "消息";
    pool() "pool" "连接池";
    used() "used" "已用";
    limit() "limit" "上限";
    waiting() "waiting" "等待";
    source() "source" "数据源";
    alert() "alert" "告警";
    operator() "operator" "操作员";
    action() "action" "操作";
    outcome() "outcome" "结果";
    detail() "detail" "详情";
    reason() "reason" "原因";
    change() "change" "变更";
    user() "user" "用户";
    host() "host" "主机";
    connections() "connections" "连接数";
    service() "service" "服务";
    requests_rate() "requests/s" "请求/秒";
    errors() "errors" "错误";
    mean() "mean" "平均";
    cpu() "CPU" "CPU";
    why() "why" "缘由";
    before_after(before, after) "{before} → {after}" "{before} → {after}";
}

pub fn phase(phase: Phase) -> String {
    match phase {
        Phase::Open => open(),
        Phase::Upcoming => upcoming(),
        Phase::Ended => ended(),
    }
}

pub fn verdict(verdict: Verdict) -> String {
    match verdict {
        Verdict::Balanced => balanced(),
        Verdict::Incomplete => incomplete(),
        Verdict::Findings => has_findings(),
    }
}

pub fn order_state(state: OrderState) -> String {
    match state {
        OrderState::Confirmed => confirmed(),
        OrderState::Unpaid => unpaid(),
        OrderState::Released => released(),
        OrderState::Rejected => rejected(),
    }
}
