//! What the console says.

messages! {
    campaigns() "Campaigns" "活动";
    live() "Live" "实时";
    setup() "Setup" "准备";
    queues() "Queues" "队列";
    pools() "Pools" "连接池";
    reconcile() "Reconcile" "对账";
    rollback() "Rollback" "回滚";
    audit() "Audit" "审计";
    production() "PRODUCTION" "生产环境";
    read_only() "read-only" "只读";
    too_small(width, height) "The console needs 80 by 24. This terminal is {width} by {height}. Make it larger, or press q."
        "控制台需要 80×24，而当前终端为 {width}×{height}。请调大窗口，或按 q 退出。";
    terminal_lost(cause) "The terminal is gone: {cause}." "终端已断开：{cause}。";

    do_open() "watch" "查看";
    do_mark() "mark" "标记";
    do_mark_all() "mark all" "全选";
    do_sort() "sort" "排序";
    do_zoom_in() "zoom in" "放大";
    do_zoom_out() "zoom out" "缩小";
    do_preflight() "preflight" "开售检查";
    do_preload() "preload" "预热";
    do_record_total() "record total" "登记总量";
    do_doctor() "doctor" "诊断";
    do_migrate() "migrate flashops's tables" "迁移 flashops 的数据表";
    do_write_config() "init a starter config" "生成初始配置";
    do_pause() "pause" "暂停";
    do_resume() "resume" "恢复";
    do_reconcile() "reconcile" "对账";
    do_reconcile_all() "reconcile all" "全部对账";
    do_apply() "apply" "执行";
    do_apply_file() "apply a plan file" "执行计划文件";
    do_save_plan() "save plan" "保存计划";
    do_report() "report" "报告";
    do_find_buyer() "find buyer" "查买家";
    do_release_chosen() "release" "释放";
    do_release_expired() "release expired" "释放过期";
    do_release_excess() "release excess" "释放超卖";
    do_release_by_id() "release by id" "按编号释放";
    do_release_from_file() "release from file" "按文件释放";
    do_give_back() "give back" "回补";
    do_list_letters() "list dead letters" "列出死信";
    do_next_queue() "next queue" "下一队列";
    do_replay() "replay" "重放";
    do_discard() "discard" "丢弃";
    do_create() "new campaign" "新建活动";
    do_import() "import" "导入";
    do_resize() "resize" "改总量";
    do_close() "close" "关闭";
    do_set_item() "set item" "设置商品";
    do_list_items() "list items" "商品列表";
    do_block() "block" "封禁";
    do_unblock() "unblock" "解封";
    do_list_blocks() "list blocks" "封禁列表";
    do_drill() "drill" "演练";
    do_alerts() "all alerts" "全部告警";
    do_filter() "filter" "筛选";
    do_next_campaign() "next campaign" "下一活动";
    do_previous_campaign() "previous campaign" "上一活动";
    do_down() "down" "下移";
    do_up() "up" "上移";
    do_page_down() "ten down" "下移十行";
    do_page_up() "ten up" "上移十行";
    do_first() "first" "首行";
    do_last() "last" "末行";
    do_next_screen() "next screen" "下一页";
    do_previous_screen() "previous screen" "上一页";
    do_back() "cancel, or back" "取消或返回";
    do_palette() "commands" "命令";
    do_help() "help" "帮助";
    do_quit() "quit" "退出";

    nothing_to_act_on(action) "There is nothing here for \"{action}\" just now."
        "当前没有可“{action}”的对象。";
    still_writing() "A write is running. Wait for it, or press Esc to stop it."
        "正在写入。请等待，或按 Esc 停止。";
    quitting() "Quitting after this step. Press q again to quit now." "完成这一步后退出。再按 q 立即退出。";
    esc_cancels() "Esc cancels" "Esc 取消";
    more_alerts(count) "+{count}, press !" "+{count}，按 !";
    whole_alert() "press !" "按 !";
    muted(count) "{count} muted" "已屏蔽 {count}";
    alerts() "Alerts" "告警";
    no_alerts() "No alert is firing." "当前没有告警。";
    see_runbook(message, runbook) "{message} See {runbook}" "{message}参见 {runbook}";
    stale(age) "stale {age}" "过时 {age}";
    filtered(filter) "filter: {filter}" "筛选：{filter}";
    marked(count) "{count} marked" "已标记 {count}";
    place(place, count) "{place}/{count}" "{place}/{count}";
    no_match() "Nothing matches the filter. Esc clears it." "没有符合筛选的内容。按 Esc 清除。";
    ago(age) "{age} ago" "{age} 前";

    connecting() "Reading the shop's campaigns…" "正在读取商城的活动…";
    retrying() "flashops keeps trying. Press d to test each connection."
        "flashops 会继续重试。按 d 测试各项连接。";
    sorted_by(order) "by {order}" "按{order}";
    urgency() "urgency" "紧急程度";
    id() "id" "编号";
    opens_in(wait) "opens in {wait}" "{wait} 后开始";
    ends_in(wait) "ends in {wait}" "{wait} 后结束";
    in_time(wait) "in {wait}" "{wait} 后";
    time_left(wait) "{wait} left" "还剩 {wait}";

    sells_out_in(wait) "sold out in about {wait}" "约 {wait} 后售罄";
    parked(units) "{units} parked" "暂存 {units}";
    of_total(total) "of {total}" "共 {total}";
    of_assumed(total) "of about {total}" "共约 {total}";
    adding_up() "Adding up the orders…" "正在汇总订单…";
    not_loaded() "no counter: l preloads" "无 Redis 库存：按 l 预热";
    counter_lost() "no counter: r reconciles" "无 Redis 库存：按 r 对账";
    oversold_by(units) "oversold by {units}" "超卖 {units}";
    rates(deducted, settled) "Deducted {deducted}/s · settled {settled}/s"
        "扣减 {deducted}/秒 · 落库 {settled}/秒";
    chart_key() "─ deducted ∙ settled" "─ 扣减 ∙ 落库";
    marks_key() "! alert ▲ action" "! 告警 ▲ 操作";
    now() "now" "现在";
    outcomes() "Outcomes, last 10s" "最近 10 秒的结果";
    success(share) "{share} succeed" "成功 {share}";
    no_claims() "No claims just now." "当前没有抢购。";
    no_outcomes(metric) "{metric} is not exported." "未导出 {metric}。";
    response(p50, p99) "response  p50 {p50}  p99 {p99}" "响应  p50 {p50}  p99 {p99}";
    response_mean(mean) "response  mean {mean}" "响应  平均 {mean}";
    errors_and_cpu(errors, cpu) "errors {errors}  CPU {cpu}" "错误 {errors}  CPU {cpu}";
    queue_panel() "Queue" "队列";
    backlog(count) "backlog {count}" "积压 {count}";
    growing() "growing" "增长中";
    shrinking() "shrinking" "减少中";
    steady() "steady" "平稳";
    oldest(age) "oldest {age}" "最早 {age}";
    dead_letters(count) "dead letters {count}" "死信 {count}";
    consumers(count) "consumers {count}" "消费者 {count}";
    in_and_out(entered, left) "in {entered}/s  out {left}/s" "入 {entered}/秒  出 {left}/秒";
    synchronous() "This shop has no queue." "此商城没有队列。";
    no_queues() "No queue is configured. Add [[queues]] to see the backlog."
        "未配置队列。添加 [[queues]] 即可查看积压。";
    no_pools() "No pool can be read yet." "暂时读不到任何连接池。";
    recent() "Recent events" "最近事件";

    targets(count) "{count} marked campaigns" "已标记 {count} 个活动";
    window(start, end) "from {start} to {end}" "从 {start} 到 {end}";
    stock(total, remaining, limit) "total {total} · ledger remaining {remaining} · buyer limit {limit}"
        "总量 {total} · 账本剩余 {remaining} · 限购 {limit}";
    counter_expires(counter, expiry) "counter {counter} · expiry {expiry}"
        "Redis 库存 {counter} · 过期 {expiry}";
    preflight() "Preflight" "开售检查";
    preflight_of(campaigns) "Preflight of {campaigns}" "{campaigns} 的开售检查";
    doctor() "Doctor" "诊断";
    setup_empty() "Press f to check that it is safe to open: eviction, persistence, clocks, keys, totals, consumers and pools. Then press l to preload."
        "按 f 检查是否可以开售：淘汰策略、持久化、时钟、键、总量、消费者和连接池。然后按 l 预热。";

    backlog_chart(name) "Backlog of {name}" "{name} 的积压";
    letters_of(name) "Dead letters in {name}" "{name} 中的死信";
    letters_none() "There are none." "没有死信。";
    letters_unlisted(messages) "{messages}. Press v to list them." "{messages}。按 v 列出。";
    letters_unlooked(messages) "{messages}. In RabbitMQ a look is a delivery, so flashops looks only when you press v and confirm."
        "{messages}。在 RabbitMQ 中查看即投递，因此只有按 v 并确认后 flashops 才会查看。";

    services() "Services" "服务";
    sql_server() "SQL server" "数据库服务器";
    redis() "Redis" "Redis";
    sql_clients() "SQL connections" "数据库连接";
    lock_waits(count) "row-lock waits {count}" "行锁等待 {count}";
    deadlocks(count) "deadlocks {count}" "死锁 {count}";
    blocker(session, user, age, waiters) "Session {session} ({user}) has been open for {age} and blocks {waiters}."
        "会话 {session}（{user}）已开启 {age}，阻塞了 {waiters} 个。";
    no_blocker() "No transaction blocks another." "没有事务在阻塞其他事务。";
    sqlite_has_none() "unsupported: SQLite has no server to ask." "不支持：SQLite 没有服务器可供查询。";
    denied() "unsupported: this user may not see it." "不支持：此用户无权查看。";
    no_redis() "This shop uses no Redis." "此商城不使用 Redis。";
    memory(used, limit) "memory {used} · limit {limit}" "内存 {used} · 上限 {limit}";

    evictions(count, policy) "evicted keys {count} · {policy}" "已淘汰 {count} 个键 · {policy}";
    operations(count) "{count} commands/s" "{count} 条命令/秒";

    reconcile_empty() "Press r to reconcile this campaign, or R for all of them. It only reads, and is safe in mid-sale."
        "按 r 对此活动对账，按 R 对全部活动对账。对账只读取数据，销售中途也很安全。";
    reconciling() "Reconciling…" "正在对账…";
    sums(total, parts) "total {total} = {parts}" "总量 {total} = {parts}";
    part(label, units) "{label} {units}" "{label} {units}";
    unaccounted() "elsewhere" "去向不明";
    surplus() "too many" "多出";
    all_agree() "Redis, the queue and SQL agree on every unit." "Redis、队列和数据库的每一件库存都一致。";
    evidence() "Evidence" "依据";

    plan_empty() "Nothing to repair." "无需修复。";
    do_tick() "tick" "勾选";
    left_out() "left out" "已排除";
    affected_ids(count) "Ids recorded: {count}. `flashops audit --json` lists them." "已记录 {count} 个 ID，可用 `flashops audit --json` 查看。";
    needs_quiet() "needs quiet" "需静止";

    rollback_of(campaign) "What can be released in {campaign}" "{campaign} 中可释放的订单";
    rollback_summary(expired, excess, owed) "expired {expired} · excess {excess} · owed {owed}"
        "过期 {expired} · 超卖 {excess} · 待回补 {owed}";
    rollback_empty() "No order has expired, none is in excess, and no give-back is owed. Press o to release an order by its id."
        "没有过期或超卖的订单，也没有待回补的库存。按 o 可按编号释放订单。";
    rollback_incomplete() "Not everything could be checked. Press 6 to see why."
        "部分内容无法检查。按 6 查看原因。";
    rollback_others(findings) "Reconcile has {findings} besides. Press 6." "对账另有 {findings}。请按 6。";
    rollback_unread() "Press r to read this campaign's orders." "按 r 读取此活动的订单。";
    audit_empty() "Nothing has been recorded yet." "尚无任何记录。";
    audit_unknown() "Nobody saw this write end. Run it again, then reconcile."
        "没有人看到这次写入结束。请重新运行，然后对账。";
    by_at(operator, time) "{operator} at {time}" "{operator} 于 {time}";

    help_title() "Keys" "按键";
    help_footer() "* previews first and asks. Any key closes this." "* 会先预览并确认。按任意键关闭。";
    palette_title() "Commands" "命令";
    palette_empty() "No command matches." "没有匹配的命令。";
    prompt_keys() "Enter goes on · Esc cancels" "Enter 继续 · Esc 取消";
    type_something() "type an answer, or press Esc" "请输入内容，或按 Esc";
    paste_too_long(limit) "That is more than {limit} characters. Put the ids in a file, and release from that."
        "内容超过 {limit} 个字符。请把编号写入文件，再按文件释放。";
    ask_total(id) "The total of campaign {id}" "活动 {id} 的总量";
    ask_ttl() "It has no end. How long should its keys live?" "活动没有结束时间。它的键应保留多久？";
    ask_buyer(id) "Which buyer of campaign {id}?" "活动 {id} 的哪位买家？";
    ask_orders(id) "Which orders of campaign {id}? Separate ids with spaces"
        "活动 {id} 的哪些订单？用空格分隔编号";
    ask_orders_file(id) "A text or CSV file of orders of campaign {id}"
        "活动 {id} 的订单清单（文本或 CSV 文件）";
    ask_plan_to_apply() "Which plan file?" "哪个计划文件？";
    ask_plan_to_save() "Save the plan as" "将计划保存为";
    ask_report() "Save the report as (.xlsx, .csv or .md)" "将报告保存为（.xlsx、.csv 或 .md）";
    ask_import() "A CSV or XLSX file of campaigns" "活动清单（CSV 或 XLSX 文件）";
    ask_resize(id) "The new total of campaign {id}" "活动 {id} 的新总量";
    ask_block() "Which buyers or addresses to refuse? Separate them with commas"
        "要封禁哪些买家或地址？用逗号分隔";
    ask_unblock() "Which buyers or addresses to admit again? Separate them with commas"
        "要解封哪些买家或地址？用逗号分隔";
    new_campaign() "New campaign" "新建活动";
    main_stock() "Main stock" "主库存";
    block_list() "Block list" "封禁列表";
    field_total() "total units" "总量";
    field_starts() "starts (2027-03-01 20:00, now)" "开始（2027-03-01 20:00、now）";
    field_ends() "ends" "结束";
    field_limit() "buyer limit (0 is none)" "限购（0 为不限）";
    field_pay_within() "time to pay (optional, 15m)" "支付时限（可选，15m）";
    field_name() "name (optional)" "名称（可选）";
    field_item() "item (optional)" "商品（可选）";
    field_buyers() "buyers" "买家数";
    field_seconds() "seconds" "秒数";
    field_shape() "steady, ramp or spike" "steady、ramp 或 spike";
    field_repeat() "who click twice" "重复点击的比例";
    field_pay() "winners who pay" "抢到后支付的比例";
    field_url() "URL of our API (optional)" "自建接口的 URL（可选）";
    field_template() "another shop: template file" "其他商城：请求模板文件";
    field_tokens() "another shop: tokens file" "其他商城：令牌文件";
    field_accepted() "another shop: accepting text" "其他商城：表示成功的文字";
    form_keys() "Tab next field · Enter previews · Esc cancels" "Tab 下一项 · Enter 预览 · Esc 取消";
    ask_config() "Write a starter config as" "将初始配置写入";
    cancel() "Cancel" "取消";
    go_ahead() "Go ahead" "继续";
    reason() "Reason (optional)" "原因（可选）";
    type_names(names) "Type {names}" "请输入 {names}";
    still_to_type(names) "This is production. Type {names} first." "这是生产环境。请先输入 {names}。";
    confirm_keys() "Tab chooses · Enter acts · Esc cancels" "Tab 选择 · Enter 执行 · Esc 取消";
    confirm_keys_with_fields() "Tab chooses · ↑↓ field · Enter acts · Esc cancels"
        "Tab 选择 · ↑↓ 切换输入框 · Enter 执行 · Esc 取消";
    notice_keys() "Enter closes" "Enter 关闭";
    more_below() "more: PgDn" "更多：PgDn";
    not_done() "Not done" "未完成";
    outcome_in(outcome, id) "{id} {outcome}:" "{id} {outcome}：";

    guide(hint) "Next: {hint}" "下一步：{hint}";
    guide_select(name) "{name} waits for its preload. Press → to select it."
        "{name} 等待预热。按 → 选中它。";
    guide_preflight() "press f to run its preflight checks." "按 f 进行开售检查。";
    guide_preload() "press l to preload it." "按 l 预热。";
    guide_return(name) "{name} is selling now. Press → to select it." "{name} 正在销售。按 → 选中它。";
    guide_watch() "press 2 to watch the sale live." "按 2 实时查看销售。";
    guide_wait() "let it sell out and the queue drain; repairs need a quiet sale."
        "等它售罄；修复需要销售静止。其间可按 4 和 5 查看更多。";
    guide_reconcile() "the rush is over. Press R to reconcile." "高峰已过。按 R 对账。";
    guide_findings() "press 6 to see the findings and the plan." "按 6 查看差异和修复计划。";
    guide_apply() "press a to apply the plan. 7 lists the expired orders." "按 a 执行计划。按 7 可查看过期订单。";
    guide_done() "the stores balance. Press 8 for the audit log, or q to quit."
        "各存储已平账。按 8 查看审计日志，或按 q 退出。";
}
