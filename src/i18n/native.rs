//! What is said of a native shop.

messages! {
    native_only() "This is for a native shop, and this config describes an attached one. See docs/native.md."
        "此功能用于自建商城，而当前配置描述的是接入的商城。参见 docs/native.md。";
    not_migrated(address) "{address} has no flashops tables yet. Run `flashops migrate`."
        "{address} 中还没有 flashops 的表。请运行 `flashops migrate`。";
    migrated(address, format) "The ledger at {address} is at format {format}."
        "{address} 的账本已是格式 {format}。";
    odd_row(table) "A row of {table} holds a value that flashops did not write. Correct it in SQL."
        "{table} 中有一行含有并非 flashops 写入的值。请在数据库中更正。";
    not_a_claim() "This is not a claim as docs/native.md describes one."
        "这不是 docs/native.md 所描述的抢购记录。";
    bad_id(id, bytes) "\"{id}\" cannot be an id. Start with a letter or digit, go on with those and - _ . only, and use at most {bytes} bytes."
        "“{id}”不能作为编号。请以字母、汉字或数字开头，其后只用这些字符和 - _ .，且不超过 {bytes} 字节。";
    bad_name(characters) "The name must be text of at most {characters} characters."
        "名称必须是不超过 {characters} 个字符的文本。";
    bad_buyer(id) "\"{id}\" cannot be a buyer's id, which is 1 to 128 bytes with no control characters or outer spaces."
        "“{id}”不能作为买家编号。它应为 1 到 128 字节，不含控制字符，首尾没有空格。";
    no_units() "The total must be at least 1." "总量至少为 1。";
    ends_first(ends, starts) "It would end at {ends}, which is not after its start at {starts}. Check both times."
        "结束时间 {ends} 不晚于开始时间 {starts}。请核对这两个时间。";
    no_time_to_pay() "The time to pay must be at least 1s. Leave it out if there is no payment step."
        "支付时限至少为 1s。若没有支付环节，请留空。";
    id_taken(id) "There is already a campaign {id}, with other terms. Nothing was written. Choose another id."
        "已有活动 {id}，且条件不同。没有写入任何内容。请换一个编号。";
    keys_left_over(id, keys) "Redis has keys of an earlier campaign {id}. Choose another id, set `key_prefix` in [shop], or delete: {keys}."
        "Redis 中留有早先活动 {id} 的键。请换一个编号、在 [shop] 中设置 `key_prefix`，或删除：{keys}。";
    no_such_item(item) "There is no item {item}. Check its spelling against `flashops item list`, or add it with `flashops item set {item} --stock N`."
        "没有商品 {item}。请对照 `flashops item list` 检查拼写，或用 `flashops item set {item} --stock N` 添加。";
    item_short(item, units) "The main stock of {item} does not have {units}. Nothing was written. See `flashops item list`."
        "{item} 的主库存不足 {units}。没有写入任何内容。参见 `flashops item list`。";
    is_closed(id) "Campaign {id} is closed or closing, so it cannot be changed. Create a new campaign."
        "活动 {id} 已关闭或正在关闭，不能再更改。请新建活动。";
    below_live(id, live) "Campaign {id} has {live} units in live orders, so its total cannot be less. Roll some back first."
        "活动 {id} 的有效订单共 {live} 件，总量不能低于此数。请先回滚一些订单。";
    only_in_ledger(cause) "The ledger has the change and Redis may not. A worker will pass it on, or run this again. {cause}"
        "账本已更改，但 Redis 可能还没有。worker 会同步过去，也可以重新运行。{cause}";
    still_owed(cause) "Redis still holds some released units. A worker will give them back, or reconcile and apply. {cause}"
        "Redis 仍占用着部分已释放的库存。worker 会回补，也可以对账后执行修复。{cause}";
    already_so() "It is so already." "已经如此。";

    create_title(campaigns) "Create {campaigns}" "创建 {campaigns}";
    creating() "Creating campaigns" "正在创建活动";
    will_create(units, starts, ends, limit, payment) "{units} from {starts} to {ends}, buyer limit {limit}, {payment}"
        "{units}，从 {starts} 到 {ends}，限购 {limit}，{payment}";
    of_item(terms, item) "{terms}, item {item}" "{terms}，商品 {item}";
    no_payment() "no payment step" "无支付环节";
    pay_within(span) "{span} to pay" "支付时限 {span}";
    main_stock_moves(item, before, after) "The main stock of {item} goes from {before} to {after}."
        "{item} 的主库存将从 {before} 变为 {after}。";
    already_over(id) "The end of campaign {id} has already passed." "活动 {id} 的结束时间已经过去。";
    already_created() "It exists already, with the same terms." "该活动已存在，且条件相同。";

    import_line(path, line, problem) "{path}, line {line}: {problem} Nothing was imported."
        "{path} 第 {line} 行：{problem}没有导入任何内容。";
    import_size(path, rows, most) "{path} has {rows} campaigns, and an import takes from 1 to {most}."
        "{path} 中有 {rows} 个活动，而一次可导入 1 到 {most} 个。";
    no_headings(path) "{path} has no row of headings. It needs the columns id, total, starts and ends, or 活动编号, 总量, 开始时间 and 结束时间."
        "{path} 没有标题行。需要“活动编号”“总量”“开始时间”“结束时间”四列，或 id、total、starts、ends。";
    column_missing(column, headings) "No column is headed `{column}`. The headings are: {headings}."
        "没有标题为 `{column}` 的列。现有标题：{headings}。";
    several_sheets(path, sheets) "{path} has campaigns on several sheets: {sheets}. Hide or remove all but one."
        "{path} 的多个工作表中都有活动：{sheets}。请只保留一个，其余隐藏或删除。";
    above_headings() "This campaign stands above the headings. Move it below them."
        "这个活动位于标题行之上。请移到标题行下方。";
    row_too_wide() "This row has more cells than the headings. Put quotes around any value with a separator in it."
        "这一行的单元格比标题行多。请给含分隔符的值加上引号。";
    cell_empty(column) "The `{column}` cell is empty. Fill it in, or remove the row."
        "`{column}` 单元格为空。请补上或删除该行。";
    not_a_count(cell) "{cell} is not plainly a whole number. Write it like 1000."
        "无法确定 {cell} 是哪个整数。请写成 1000 这样。";
    not_a_span(cell) "{cell} is not a time to pay. Write it with a unit, like 15m or 15分钟."
        "{cell} 不是支付时限。请带上单位，例如 15m 或 15分钟。";
    day_or_month(cell) "In {cell} the day, the month and the year cannot be told apart. Write dates like 2027-03-01 20:00."
        "无法分辨 {cell} 中的年、月、日。请把日期写成 2027-03-01 20:00。";
    id_repeated(id, line) "The id {id} is also on line {line}. Give each campaign its own."
        "编号 {id} 也出现在第 {line} 行。每个活动的编号必须不同。";
    id_rounded(cell) "{cell} looks like an id that a spreadsheet has rounded. Format the column as text."
        "{cell} 像是被电子表格舍入过的编号。请将该列设为文本格式。";
    bad_workbook(path, cause) "Cannot read the workbook {path}: {cause}. Save the campaigns alone, as .xlsx or CSV."
        "无法读取工作簿 {path}：{cause}。请把活动单独另存为 .xlsx 或 CSV。";
    workbook_too_large(megabytes, cells) "it holds more than the limit of {megabytes} MB or {cells} cells"
        "其内容超过了 {megabytes} MB 或 {cells} 个单元格的上限";
    unknown_encoding() "this is not an encoding; write it like gbk, big5 or windows-1252"
        "这不是编码名称；请写成 gbk、big5 或 windows-1252";

    item_title(item) "Set the main stock of {item}" "设置 {item} 的主库存";
    will_set_item() "Units that no campaign holds" "未分配给任何活动的库存";
    main_stock_is(units) "main stock {units}" "主库存 {units}";
    item_set(item) "Set the main stock of {item}." "已设置 {item} 的主库存。";
    item_moved(item) "The main stock of {item} changed after the preview, so it was left alone. Run this again."
        "{item} 的主库存在预览之后有变化，因此未作改动。请重新运行。";
    no_items() "There are no items." "没有商品。";

    blocks_title() "Change the block list" "修改封禁列表";
    the_buyer(id) "the buyer {id}" "买家 {id}";
    the_address(range) "the address {range}" "地址 {range}";
    will_block(subject) "Refuse {subject}" "封禁{subject}";
    will_unblock(subject) "Admit {subject} again" "解封{subject}";
    blocked(subjects) "Blocked {subjects}. Servers follow within a second."
        "已封禁{subjects}。各服务进程将在一秒内生效。";
    unblocked(subjects) "Unblocked {subjects}. Servers follow within a second."
        "已解封{subjects}。各服务进程将在一秒内生效。";
    not_blocked() "That is not on the block list." "它不在封禁列表中。";
    no_blocks() "Nobody is blocked." "没有封禁任何对象。";

    resize_title(id) "Resize campaign {id}" "修改活动 {id} 的总量";
    will_resize() "Change the total, and move the counter by the difference"
        "修改总量，并按差额调整 Redis 库存";
    total_and_remaining(total, remaining) "total {total}, remaining {remaining}"
        "总量 {total}，剩余 {remaining}";
    will_reject(units) "Claims in flight pass the new total by {units}, which the ledger will reject."
        "在途的抢购记录比新总量多出 {units}，账本会拒绝这部分。";
    resized() "Resized." "总量已修改。";

    will_pause() "Answer new claims with `paused`; claims in flight still settle"
        "对新的抢购返回 `paused`；在途的记录照常落库";
    will_resume() "Take claims again" "重新接受抢购";
    sql_is_slow() "The database did not answer in time." "数据库没有及时响应。";
    pause_without_sql(cause) "The pause will be set in Redis and logged on this machine, because SQL is down: {cause}"
        "数据库不可用，暂停将写入 Redis，并记录在本机：{cause}";
    paused_in_redis() "Paused in Redis. A worker will record it in the ledger once SQL is back."
        "已在 Redis 中暂停。数据库恢复后，worker 会将其记入账本。";
    pause_recorded() "Recorded a pause that had reached only Redis." "已将只写入了 Redis 的暂停记入账本。";

    close_title(id) "Close campaign {id}" "关闭活动 {id}";
    will_close() "Stop claims, settle those in flight, reconcile, and take the rest off sale"
        "停止抢购，将在途记录落库，对账，再将余量下架";
    will_close_into(item) "Stop claims, settle those in flight, reconcile, and return the rest to the main stock of {item}"
        "停止抢购，将在途记录落库，对账，再将余量退回 {item} 的主库存";
    close_note() "A closed campaign cannot be opened again. Unpaid orders can still be paid."
        "关闭的活动无法重新开启。未支付的订单仍可支付。";
    cannot_close(id, kinds) "Campaign {id} takes no more claims, but is not closed, because of: {kinds}. Run `flashops reconcile {id}`, repair those, and close it again."
        "活动 {id} 已停止抢购，但尚未关闭，原因：{kinds}。请运行 `flashops reconcile {id}`，修复后再次关闭。";
    still_queued(id) "Campaign {id} takes no more claims, but is not closed, because some could not be settled yet. Close it again once the ledger takes them."
        "活动 {id} 已停止抢购，但尚未关闭：部分抢购记录还无法落库。账本恢复后请再次关闭。";
    closed(units) "Closed, with {units} unsold." "已关闭，{units}未售出。";
    closed_into(units, item) "Closed, and returned {units} to the main stock of {item}."
        "已关闭，并将 {units}退回 {item} 的主库存。";
    already_closed() "Already closed." "已经关闭。";

    no_deadline() "This campaign has no payment step, so its orders never expire. Name orders with --order."
        "此活动没有支付环节，订单从不过期。请用 --order 指定订单。";
    and_left(done, orders) "{done} Left {orders} that changed meanwhile."
        "{done}跳过了其间有变化的 {orders}。";
    settled(buyers) "Settled the claims of {buyers}." "已将 {buyers}的抢购记录落库。";
    now_dead(cause) "Some could not be settled, and are dead letters now. {cause}"
        "部分记录无法落库，已成为死信。{cause}";
    will_replay(messages) "Settle {messages}, and remove each once the ledger has it"
        "将 {messages}落库，入账一条删除一条";
    cannot_replay(id) "The dead letter {id} is not a claim, so it can only be discarded."
        "死信 {id} 不是抢购记录，只能丢弃。";
    discard_note() "Each claim is released, and its units go back on sale." "每条抢购记录都会被释放，其库存重新上架。";

    task_panicked(task, cause) "Background task `{task}` panicked: {cause}. It will run again. Please report this."
        "后台任务 `{task}` 发生 panic：{cause}。该任务将重新运行。请向我们报告。";
    drain_cancelled() "`worker --drain` was cancelled by a signal, so claims or jobs may be left. Run it again."
        "`worker --drain` 已被信号取消，可能仍有未处理的抢购记录或任务。请重新运行。";
    job_failed(cause) "A timed job failed, so work is left. {cause}" "有定时任务失败，仍有未完成的工作。{cause}";
    demo_started(config, url) "Started a private Redis, a SQLite ledger, a worker and the sale API at {url}. The config is {config}."
        "已启动私有的 Redis、SQLite 账本、一个 worker，以及位于 {url} 的抢购接口。配置文件是 {config}。";
    demo_sold(claims) "{claims} claims were accepted. The worker has released those that nobody paid for."
        "共接受 {claims} 条抢购记录。无人支付的订单已由 worker 释放。";
}
