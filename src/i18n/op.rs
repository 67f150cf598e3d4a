//! Previews, progress and outcomes of what an operator does.

messages! {
    read_only() "Refused: flashops is read-only here. Drop --read-only, or set `read_only = false` in the config."
        "已拒绝：flashops 当前为只读。请去掉 --read-only，或在配置中设置 `read_only = false`。";
    needs_confirm(flags) "Refused: this is production, so --yes is not enough. Add {flags}."
        "已拒绝：这是生产环境，仅有 --yes 不够。请加上 {flags}。";
    needs_consent() "Refused: there is no terminal to ask on. Add --yes to consent, or --dry-run to stop at the preview."
        "已拒绝：没有可供确认的终端。请加 --yes 表示同意，或加 --dry-run 只看预览。";
    timed_job() "a worker's timed job" "worker 的定时任务";
    declined() "Not confirmed. Nothing was written." "未确认，没有写入任何内容。";
    dry_run() "Dry run. Nothing was written." "仅为预览，没有写入任何内容。";
    ask() "Go ahead? [y/N] " "是否继续？[y/N] ";
    ask_typed(subjects) "This is PRODUCTION. Type {subjects} to go ahead: "
        "这是生产环境。输入 {subjects} 以继续：";
    not_logged(detail, cause) "{detail} The audit log does not show this outcome: {cause}"
        "{detail}审计日志未能记录此结果：{cause}";
    outcome_unknown(cause) "{cause} The write may or may not have happened: run the same command again, then reconcile."
        "{cause}写入可能已生效，也可能没有：请再次运行同一命令，然后对账。";

    no_such_campaign(id) "There is no campaign {id}. Run `flashops campaign list` to see their ids."
        "没有活动 {id}。运行 `flashops campaign list` 可查看编号。";
    no_counter() "This shop keeps no counter in Redis. Add [shop.counter] if it has one."
        "此商城没有 Redis 库存。若有，请添加 [shop.counter]。";
    needs_total(id) "The total of campaign {id} is not known. Run `flashops campaign record-total {id} N`."
        "活动 {id} 的总量未知。请运行 `flashops campaign record-total {id} N`。";
    statement_misfit(key, number, matched) "Statement {number} of [shop] `{key}` matched {matched} rows instead of one for each order, so it was rolled back. Fix its WHERE clause."
        "[shop] `{key}` 的第 {number} 条语句命中了 {matched} 行，而不是每个订单一行，因此已撤销。请修正其 WHERE 条件。";

    restocks_excess(key) "[shop] `{key}` would put oversold units back in the stock row, so it was rolled back. Map `set_remaining`."
        "[shop] 的 `{key}` 会把超卖的件数加回库存行，因此已撤销。请配置 `set_remaining`。";
    assumed_total(id) "The total of campaign {id} is not known, so these figures trust its stock row. Record the total first if you can."
        "活动 {id} 的总量未知，这些数字以库存行为准。如有可能，请先登记总量。";

    reading(id) "Reading the orders and holders of campaign {id}" "正在读取活动 {id} 的订单和占用标记";
    reading_again(id) "Reading campaign {id} again" "正在重新读取活动 {id}";
    rereading(buyers, id) "Checking {buyers} of campaign {id} again" "正在复查活动 {id} 的 {buyers}";
    awaiting_quiet(wait) "Watching for {wait} that nothing moves" "正在观察 {wait}，确认没有变动";
    checking() "Checking" "正在检查";
    loading() "Loading counters" "正在加载库存";
    releasing(id) "Releasing orders of campaign {id}" "正在释放活动 {id} 的订单";
    repairing(id) "Repairing campaign {id}" "正在修复活动 {id}";
    writing_report() "Writing the report" "正在生成报告";
    handling_letters() "Handling dead letters" "正在处理死信";
    stopping() "Stopping after this step" "完成这一步后停止";

    not_quiet(id, why) "Campaign {id} is not quiet: {why}. Pause it or let it drain, then run this again."
        "活动 {id} 尚未静止：{why}。请暂停它或等待队列清空，再重新运行。";
    queues_undeclared(id) "Campaign {id} is not quiet, because the config lists no queue for it. Add [[queues]], or `synchronous = true` to [shop]."
        "配置中没有活动 {id} 的队列，无法确认它已静止。请添加 [[queues]]，或在 [shop] 中写 `synchronous = true`。";
    queue_unreadable(id, name, cause) "Campaign {id} is not quiet while the queue {name} cannot be read. {cause}"
        "队列 {name} 无法读取，无法确认活动 {id} 已静止。{cause}";
    broker_not_quiet(id, why) "Campaign {id} is not quiet: {why}, so claims may be waiting unseen. Free its memory or disk, then run this again."
        "活动 {id} 尚未静止：{why}，可能有看不到的抢购记录在等待。请释放内存或磁盘，再重新运行。";
    letters_not_quiet(id, name, messages) "Campaign {id} is not quiet: {name} holds {messages} that a replay could still sell. Replay or discard the dead letters, then run this again."
        "活动 {id} 尚未静止：{name} 中有 {messages}，重放后仍会售出。请先重放或丢弃死信，再重新运行。";
    repairs_left_out(repairs) "Left out of the plan: {repairs}." "已从计划中排除：{repairs}。";
    queue_busy(name, messages) "the queue {name} holds {messages}" "队列 {name} 中有 {messages}";
    counter_moved() "its counter moved" "其 Redis 库存有变动";
    ledger_moved() "its ledger moved" "其账本有变动";
    kept_changing() "The stores kept changing under this repair, so it stopped. Reconcile and apply again."
        "修复期间数据不断变化，因此已停止。请重新对账并执行。";
    cannot_see(why) "The repair was not tried, because the stores could not be checked: {why}"
        "无法检查各存储，因此没有尝试修复：{why}";
    quiet_note(wait) "Raising or creating a counter waits until nothing has moved for {wait} and the queues, dead letters included, are empty. A claim held inside the shop's own process for longer than that cannot be seen."
        "调高或创建 Redis 库存之前，需要连续 {wait} 没有变动，且队列（含死信）为空。在商城进程内停留更久的抢购记录是看不到的。";

    counter_is(units) "counter {units}" "Redis 库存 {units}";
    no_counter_yet() "no counter" "无 Redis 库存";
    remaining_is(units) "remaining {units}" "剩余 {units}";
    total_is(units) "total {units}" "总量 {units}";
    on_sale_and_parked(on_sale, parked) "on sale {on_sale}, parked {parked}"
        "在售 {on_sale}，暂存 {parked}";
    live_and_counter(live, counter) "live {live}, {counter}" "有效 {live}，{counter}";
    live_is(live) "live {live}" "有效 {live}";
    expires_at(time) "expires {time}" "{time} 过期";
    flag_set() "sold out" "已售罄";
    flag_clear() "on sale" "在售";
    nothing_to_do() "Nothing to do." "无需任何操作。";

    preload_title(campaigns) "Preload {campaigns}" "预热 {campaigns}";
    will_load(units, ttl) "Load {units} with SET NX, expiring in {ttl}"
        "用 SET NX 加载 {units}，{ttl} 后过期";
    will_load_field(units) "Load {units} into the shop's hash, leaving its expiry as it is"
        "把 {units}加载到商城的 Hash 中，不改变其过期时间";
    will_record_total(units) "No order exists yet, so {units} is recorded as the total"
        "尚无订单，因此将 {units} 记为总量";
    already_loaded(counter) "Already loaded, with {counter}. A preload never overwrites."
        "已经加载，现有 {counter}。预热从不覆盖。";
    needs_ttl(id) "Campaign {id} has no end, so its keys need an expiry. Add --ttl, like --ttl 72h."
        "活动 {id} 没有结束时间，其键需要过期时间。请加上 --ttl，例如 --ttl 72h。";
    ttl_too_short(id, ttl) "With --ttl {ttl} the counter of campaign {id} would expire before the campaign ends. Give a longer one, or none."
        "使用 --ttl {ttl} 时，活动 {id} 的库存会在结束前过期。请加长，或不要指定。";
    has_ended(id) "Campaign {id} has ended, so there is nothing to put on sale."
        "活动 {id} 已结束，没有可上架的库存。";
    hash_missing(key) "The hash {key} does not exist, and the shop would misread one that held only the counter. Have the shop cache it, then run this again."
        "Hash {key} 不存在，而只含库存字段的 Hash 会被商城误读。请先让商城缓存它，再重新运行。";
    loaded(units, ttl) "Loaded {units} and read them back; the key expires in {ttl}."
        "已加载 {units}并回读确认；键将在 {ttl} 后过期。";
    loaded_without_expiry(units) "Loaded {units} and read them back; the key does not expire."
        "已加载 {units}并回读确认；键不会过期。";
    read_back_failed() "The counter was written and is already gone. Check Redis's eviction policy and clock, then run `flashops preflight`."
        "库存写入后立即消失。请检查 Redis 的淘汰策略和时钟，再运行 `flashops preflight`。";

    record_title(id) "Record the total of campaign {id}" "登记活动 {id} 的总量";
    will_record() "Record it in flashops's own state; the shop is not touched"
        "记入 flashops 自己的状态库，不改动商城";
    ledger_has_total(id, total) "The ledger already keeps a total of {total} for campaign {id}. Change it there."
        "账本中已有活动 {id} 的总量 {total}。请在那里修改。";
    total_disagrees(implied) "Remaining plus live units is {implied}, so the next reconcile will report the difference."
        "剩余加有效件数为 {implied}，下次对账会报告这一差额。";
    recorded() "Recorded." "已登记。";
    already_recorded() "That total is already recorded." "该总量已经登记。";

    pause_title(id) "Pause campaign {id}" "暂停活动 {id}";
    resume_title(id) "Resume campaign {id}" "恢复活动 {id}";
    will_pause() "Park the counter's units and leave zero" "暂存 Redis 库存并将其置零";
    will_resume() "Put the parked units back on sale" "将暂存的库存重新上架";
    pause_note() "Buyers will be told that it is sold out. Units that the shop itself gives back still sell."
        "买家会看到已售罄。商城自己回补的库存仍会售出。";
    will_withhold(units) "{units} will not go back on sale, because the ledger cannot honour them."
        "有 {units}不会重新上架，因为账本无法兑现。";
    paused() "Paused." "已暂停。";
    resumed() "Resumed." "已恢复。";
    already_paused() "Already paused." "已处于暂停状态。";
    not_paused() "Not paused." "并未暂停。";
    counter_gone(id) "Campaign {id} has no readable counter. Run `flashops reconcile {id}`."
        "活动 {id} 没有可读取的 Redis 库存。请运行 `flashops reconcile {id}`。";

    apply_title(repairs) "Apply {repairs}" "执行 {repairs}";
    not_a_plan(path, cause) "{path} is not a flashops plan ({cause}). Make one with `flashops reconcile ID --out FILE`."
        "{path} 不是 flashops 的修复计划（{cause}）。请用 `flashops reconcile ID --out FILE` 生成。";
    plan_format(found, known) "This plan is of format {found}, and this flashops reads format {known}. Reconcile again, or upgrade flashops."
        "此计划的格式为 {found}，而当前 flashops 读取格式 {known}。请重新对账，或升级 flashops。";
    plan_expired(time) "Refused: this plan expired at {time}. Reconcile again for a new one."
        "已拒绝：此计划已于 {time} 过期。请重新对账以生成新计划。";
    plan_for_other_stores(planned, configured) "Refused: this plan is for {planned}, but the config is for {configured}. Use the config that made it, or reconcile again."
        "已拒绝：此计划针对 {planned}，而配置指向 {configured}。请使用生成它的配置，或重新对账。";
    no_longer_needed() "No longer needed." "已不再需要。";
    lowered(units) "Lowered the counter by {units}." "已将 Redis 库存调低 {units}。";
    raised(units) "Raised the counter by {units}." "已将 Redis 库存调高 {units}。";
    adopted(buyers) "Recorded {buyers} in Redis." "已在 Redis 中补记 {buyers}。";
    dropped(buyers, units) "Dropped the holders of {buyers} and put {units} back on sale."
        "已清除 {buyers}的占用标记，并将 {units}重新上架。";
    extended(keys) "Extended {keys}." "已延长 {keys}的过期时间。";
    corrected() "Corrected the stock row." "已更正库存行。";
    cleared() "Cleared the sold-out flag. A shop that also keeps one in memory needs a restart."
        "已清除售罄标记。若商城在内存中另存了标记，需要重启。";
    rebuilt(units) "Recorded a holder for each live order, and created the counter with {units}."
        "已为每个有效订单写入占用标记，并创建了 {units}的 Redis 库存。";
    overtaken() "The stores changed under this repair, so it is diagnosed again."
        "修复期间数据发生了变化，将重新诊断。";
    checked_again(verdict) "Checked again: {verdict}." "复查结果：{verdict}。";
    empty_plan_written(path) "Wrote a plan with no repairs to {path}." "已将计划写入 {path}，其中没有修复项。";
    plan_written(path, repairs) "Wrote a plan with {repairs} to {path}. Carry it out with `flashops apply {path}`."
        "已将含 {repairs}的计划写入 {path}。用 `flashops apply {path}` 执行。";
    apply_hint() "To repair: add --out plan.json, then run `flashops apply plan.json`."
        "如需修复：加上 --out plan.json，再运行 `flashops apply plan.json`。";

    rollback_title(id) "Roll back orders of campaign {id}" "回滚活动 {id} 的订单";
    will_release(orders, units, ids) "Release {orders} ({units}): {ids}"
        "释放 {orders}（{units}）：{ids}";
    will_release_paid(orders) "This includes {orders} already confirmed. flashops refunds nothing: tell support."
        "其中有 {orders}已确认。flashops 不会退款：请通知客服。";
    will_finish(orders) "Finish an interrupted rollback of {orders}" "完成一次被中断的回滚，涉及 {orders}";
    no_deadline() "Orders in this shop never expire. Set `pay_within` in [shop], or name orders with --order."
        "此商城的订单从不过期。请在 [shop] 中设置 `pay_within`，或用 --order 指定订单。";
    unknown_orders(id, orders) "Campaign {id} has no such order: {orders}. Nothing was written. Check the ids and the campaign."
        "活动 {id} 没有这些订单：{orders}。没有写入任何内容。请核对订单号和活动。";
    ambiguous_order(order) "More than one order has the id {order}. Nothing was written. Release the right one in the shop."
        "不止一个订单的编号是 {order}。没有写入任何内容。请在商城中释放正确的那个。";
    already_released(orders) "Already released: {orders}." "此前已释放：{orders}。";
    none_expired() "No order has expired." "没有过期的订单。";
    not_oversold() "The campaign is not oversold." "该活动没有超卖。";
    release_unmapped(key, orders) "[shop] maps no `{key}`, so release these in the shop: {orders}."
        "[shop] 没有配置 `{key}`，请在商城中释放：{orders}。";
    released(orders, units) "Released {orders} and gave back {units}." "已释放 {orders}，回补 {units}。";
    released_only(orders) "Released {orders}." "已释放 {orders}。";
    skipped(orders, ids) "Left {orders} that changed meanwhile: {ids}."
        "跳过了其间有变化的 {orders}：{ids}。";
    stopped_after(done, cause) "{done} Then: {cause}" "{done}随后：{cause}";
    finished(units) "Finished an interrupted rollback and gave back {units}."
        "已完成被中断的回滚，回补 {units}。";
    never_committed() "An interrupted rollback had released nothing." "被中断的回滚没有释放任何订单。";
    not_given_raised(orders) "Gave nothing back for {orders}, because the counter was raised or created after their release began. Reconcile to check."
        "没有为 {orders}回补，因为释放开始后 Redis 库存被调高或重建过。请对账确认。";
    not_given_unclear(orders) "An interrupted rollback leaves it unclear who released {orders}, so nothing was given back for them. Reconcile to find their units."
        "回滚被中断，无法确定 {orders} 是由谁释放的，因此没有回补。请对账以找回这些库存。";

    list_empty(path) "{path} holds no order ids. Put one on each line, or in a column headed `order`."
        "{path} 中没有订单号。请每行写一个，或放在标题为 `order` 的列中。";
    list_ambiguous(path, columns) "{path} has several columns ({columns}), and not exactly one is headed as the order id. Head it `order`."
        "{path} 有多列（{columns}），但标题为订单号的列不是恰好一个。请将其标题设为 `order`。";
    list_rounded(path, line, value) "{path}, line {line}: {value} looks like an id that a spreadsheet has rounded. Nothing was written. Export the column as text."
        "{path} 第 {line} 行：{value} 像是被电子表格舍入过的编号。没有写入任何内容。请将该列导出为文本。";
    list_unknown(path, line, value, id) "{path}, line {line}: campaign {id} has no order {value}. Nothing was written. Fix or remove that line."
        "{path} 第 {line} 行：活动 {id} 没有订单 {value}。没有写入任何内容。请修改或删除该行。";
    list_blank(path, line) "{path}, line {line}: this row has no order id. Nothing was written. Fill it in or remove the row."
        "{path} 第 {line} 行没有订单号。没有写入任何内容。请补上或删除该行。";
    list_too_wide(path, line) "{path}, line {line}: this row has more cells than the heading. Nothing was written. Put quotes around any value with a separator in it."
        "{path} 第 {line} 行的单元格比标题行多。没有写入任何内容。请给含分隔符的值加上引号。";
    list_above_heading(path, line, value) "{path}, line {line}: the order {value} stands above the heading. Nothing was written. Move it below, or remove it."
        "{path} 第 {line} 行：订单 {value} 位于标题行之上。没有写入任何内容。请移到下方或删除。";

    report_kind(path) "Cannot tell the format of {path}. End its name with .csv, .xlsx or .md."
        "无法判断 {path} 的格式。文件名请以 .csv、.xlsx 或 .md 结尾。";
    report_written(path) "Wrote the report to {path}." "报告已写入 {path}。";
    report_too_long(rows) "A spreadsheet cannot hold {rows} rows. Write the report as .csv."
        "电子表格容纳不下 {rows} 行。请将报告写为 .csv。";

    letters_list_title(name) "Look at the dead letters in {name}" "查看 {name} 中的死信";
    letters_replay_title(name) "Replay dead letters from {name}" "重放 {name} 中的死信";
    letters_discard_title(name) "Discard dead letters from {name}" "丢弃 {name} 中的死信";
    will_look(messages) "Take up to {messages}, read them, and put them back"
        "取出至多 {messages}，读取后放回";
    will_replay(messages, target) "Publish {messages} to {target}, and remove each once it is there"
        "将 {messages}发送到 {target}，送达一条删除一条";
    will_discard(messages) "Save {messages} in the state store, then remove them"
        "先将 {messages}存入状态库，再删除";
    discard_note() "Their units stay deducted until a reconcile finds them."
        "对应的库存会保持扣减，直到对账发现为止。";
    no_letter_queue() "No queue has `role = \"dead_letters\"`. Add one to [[queues]]."
        "没有队列设置了 `role = \"dead_letters\"`。请在 [[queues]] 中添加。";
    no_such_letter_queue(name, names) "No dead-letter queue is named {name}. Use one of: {names}."
        "没有名为 {name} 的死信队列。可选：{names}。";
    which_letter_queue(names) "There are several dead-letter queues. Name one of: {names}."
        "死信队列不止一个。请指定其中之一：{names}。";
    no_replay_target(name) "The queue {name} has no `replay_to`. Name the queue that its messages came from."
        "队列 {name} 没有 `replay_to`。请指定这些消息原本所在的队列。";
    no_letters() "There are no such dead letters." "没有这样的死信。";
    letters_unlisted(messages) "{messages} more are not listed. Handle these first."
        "另有 {messages}未列出。请先处理已列出的。";
    looked(messages) "Looked at {messages} and put them back." "已查看 {messages}并放回。";
    replayed(messages) "Replayed {messages}." "已重放 {messages}。";
    discarded(messages) "Saved and discarded {messages}. Reconcile to find their units."
        "已保存并丢弃 {messages}。请对账以核对其库存。";

    migrated(address, format) "The state store at {address} is at format {format}."
        "{address} 的状态库已是格式 {format}。";

    demo_needs_redis() "The demo needs redis-server or valkey-server on PATH. Install one with `sudo apt-get install redis-server` or `brew install redis`, or run ./scripts/demo."
        "演示需要 PATH 中有 redis-server 或 valkey-server。可用 `sudo apt-get install redis-server` 或 `brew install redis` 安装，或运行 ./scripts/demo。";
    server_did_not_start(name, log) "{name} did not start. Its log says: {log}"
        "{name} 未能启动。其日志：{log}";
    demo_started(config) "Started a private Redis and a SQLite shop. Its config is {config}."
        "已启动私有的 Redis 和一个 SQLite 商城。配置文件是 {config}。";
    demo_selling(wait) "Buyers are arriving for {wait}." "买家将持续到来 {wait}。";
    demo_sold(claims, lost) "{claims} claims were accepted, and {lost} of their messages were lost."
        "共接受 {claims} 条抢购记录，其中 {lost} 条消息丢失。";
    demo_balanced() "The stores balance." "各存储已平账。";
    demo_unbalanced() "The stores do not balance after the repairs." "修复之后各存储仍未平账。";
    man_written(folder) "Wrote the man pages to {folder}." "man 手册已写入 {folder}。";
    needs_terminal() "The console needs a terminal. Use `flashops status`, or `flashops --help` for the other commands."
        "控制台需要终端。请使用 `flashops status`，或用 `flashops --help` 查看其他命令。";
    cannot_listen(address, cause) "Cannot listen on {address}: {cause}. Pass another address with --listen."
        "无法监听 {address}：{cause}。请用 --listen 指定其他地址。";
}
