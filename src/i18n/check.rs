//! What `preflight` and `doctor` say.

messages! {
    not_told() "Redis does not tell this user. Check it in the provider's console."
        "Redis 不向此用户提供该信息。请到云服务商的控制台查看。";
    no_eviction() "The policy is noeviction, so no key is dropped to make room."
        "淘汰策略为 noeviction，不会为腾出空间而丢弃键。";
    evicts_once_limited(policy) "The policy is {policy}. Nothing is evicted while maxmemory is 0, but set noeviction before that changes."
        "淘汰策略为 {policy}。maxmemory 为 0 时不会淘汰，但在设置上限之前请改为 noeviction。";
    evicts_expiring(policy) "The policy {policy} evicts keys that have an expiry, as the counter will. Set maxmemory-policy to noeviction."
        "策略 {policy} 会淘汰带过期时间的键，库存键正是如此。请将 maxmemory-policy 设为 noeviction。";
    evicts_any(policy) "The policy {policy} can evict the counter or its holders. Set maxmemory-policy to noeviction."
        "策略 {policy} 可能淘汰库存或占用标记。请将 maxmemory-policy 设为 noeviction。";
    is_replica() "This Redis is a replica. Point [redis] at the primary."
        "这个 Redis 是从节点。请让 [redis] 指向主节点。";
    saving_fails() "Redis's last save to disk failed, which can make it refuse writes. Check its disk and log."
        "Redis 上次写盘失败，可能因此拒绝写入。请检查其磁盘和日志。";
    no_aof() "The append-only file is off, so a restart forgets recent claims. Turn on appendonly."
        "AOF 未开启，重启会丢失最近的抢购记录。请开启 appendonly。";
    aof() "The append-only file is on." "AOF 已开启。";
    clock_agrees(store) "The clock of {store} agrees with this machine's." "{store} 的时钟与本机一致。";
    clock_off(store, skew) "The clock of {store} is {skew} off this machine's, which shifts openings and expiries. Sync them."
        "{store} 的时钟与本机相差 {skew}，会影响开始和过期时间。请同步时钟。";
    pool_usage(name, used, limit) "{name} uses {used} of {limit}." "{name} 已用 {used}，上限 {limit}。";
    pool_tight(usage) "{usage} That leaves little for the rush: raise the limit, or close idle clients."
        "{usage}留给高峰的余量太少：请调高上限或关闭空闲连接。";
    no_consumers(name) "The queue {name} has no consumer, so no claim would become an order. Start the shop's consumers."
        "队列 {name} 没有消费者，抢购记录不会成为订单。请启动商城的消费者。";
    consumers_untold(name) "The queue {name} does not report its consumers. Check that they are running."
        "队列 {name} 不报告消费者数量。请确认它们在运行。";
    has_consumers(name, consumers, backlog) "The queue {name} has {consumers} and a backlog of {backlog}."
        "队列 {name} 有 {consumers}，积压 {backlog}。";
    no_time() "no set time" "未设定";
    window(phase, start, end) "It is {phase}: from {start} to {end}."
        "状态为{phase}：从 {start} 到 {end}。";
    key_free(key) "{key} does not exist yet. Preload it." "{key} 尚不存在。请预热。";
    open_without_counter(key) "The campaign is open and {key} does not exist. Preload it now."
        "活动已开始，而 {key} 不存在。请立即预热。";
    key_paused(key) "{key} is paused. Resume it before the sale." "{key} 已暂停。请在开售前恢复。";
    key_never_expires(key, units) "{key} already holds {units}, and never expires."
        "{key} 已有 {units}，且永不过期。";
    key_loaded(key, units, ttl) "{key} holds {units}, and expires in {ttl}."
        "{key} 现有 {units}，{ttl} 后过期。";
    nothing_to_sell() "The ledger has no units left to sell." "账本中已无可售库存。";
    totals_agree(total, live) "The total is {total}, with {live} live." "总量为 {total}，有效 {live}。";
    total_from_preload(units) "{units} remain and no order exists, so a preload will record that as the total."
        "剩余 {units}且尚无订单，预热时会将其记为总量。";
    reconcile_it(evidence, id) "{evidence} Reconcile campaign {id}." "{evidence}请对活动 {id} 对账。";
    go() "Go." "可以开售。";
    go_with_warnings() "Go, but read the warnings." "可以开售，但请留意警告。";
    not_all_checked() "Nothing failed, but not everything could be checked." "没有失败项，但部分项目无法检查。";
    no_go() "No go." "不可开售。";

    connected(address) "Connected to {address}." "已连接 {address}。";
    may_info() "INFO is allowed." "允许 INFO。";
    no_info() "INFO is denied, so Redis's connections, memory and eviction policy will show as unsupported, and a reconcile cannot notice a failover."
        "INFO 被禁止，Redis 的连接数、内存和淘汰策略将显示为不支持，对账也无法察觉主从切换。";
    may_script() "Scripts are allowed." "允许执行脚本。";
    no_script() "Scripts are denied. This user can watch and reconcile, but not preload or repair."
        "脚本被禁止。此用户可以监控和对账，但不能预热或修复。";
    may_see_sessions() "Sessions and lock waits are visible." "可以查看会话和锁等待。";
    no_sessions() "Other sessions are hidden, so blocking transactions will show as unsupported. PROCESS would show them."
        "看不到其他会话，阻塞事务将显示为不支持。授予 PROCESS 即可查看。";
    read_campaigns(campaigns) "The query returns {campaigns}." "查询返回 {campaigns}。";
    read_orders(orders) "The query returns {orders}, all readable." "查询返回 {orders}，均可读取。";
    orders_in_future(ahead) "The newest order is dated {ahead} from now. `time_zone` in [shop] is probably wrong."
        "最新订单的时间比现在晚 {ahead}。[shop] 的 `time_zone` 多半不对。";
    add_index(table, statement) "Every look at a campaign reads all of {table}. Consider: {statement}"
        "每次查看活动都要扫描整张 {table}。建议：{statement}";
    statements_parse() "The server accepts the SQL." "数据库接受这条 SQL。";
    may_not_write() "This user may not run it, and so can watch and reconcile but not repair."
        "此用户无权执行它，因此可以监控和对账，但不能修复。";
    key_absent(key) "{key} does not exist. If it should, check [shop.counter]."
        "{key} 不存在。若它应当存在，请检查 [shop.counter]。";
    counter_absent_in_sale(key) "The campaign is open and has orders, but {key} does not exist. Check [shop.counter] `key`; if it is right, reconcile."
        "活动进行中且已有订单，但 {key} 不存在。请检查 [shop.counter] `key`；如果无误，请对账。";
    checked_campaigns(campaigns) "Checked {campaigns} that are open or recent. Only the checks that did not pass are listed."
        "已检查进行中或近期的 {campaigns}，只列出未通过的项目。";
    metric_not_exported(key, metric) "[[services]] `{key}` names {metric}, which the page does not export. Correct the name, or enable the metric in the service."
        "[[services]] `{key}` 指定的 {metric} 未被导出。请更正名称，或在服务中启用该指标。";
    state_outdated(format, latest) "The tables are at format {format}. Run `flashops migrate` to upgrade them to format {latest}."
        "表的格式为 {format}。请运行 `flashops migrate` 升级到格式 {latest}。";
    key_holds(key, value) "{key} holds {value}." "{key} 的值为 {value}。";
    queue_holds(messages) "The queue holds {messages}." "队列中有 {messages}。";
    service_exports(pools) "The metrics are readable. Pools found: {pools}."
        "指标可以读取。发现连接池：{pools}。";
    state_on_first_write(address) "{address} will be set up at the first write."
        "{address} 将在首次写入时创建。";
    identity_set() "The sale API can tell who a buyer is." "抢购接口能够识别买家。";
    no_servers() "No `flashops serve` is running, so only callers of the claim script could buy."
        "没有 `flashops serve` 在运行，只有直接调用抢购脚本才能下单。";
    has_servers(count) "Servers running: {count}." "运行中的服务进程：{count}。";
    all_well() "Everything works." "一切正常。";
    some_warn() "Everything works, but read the warnings." "一切正常，但请留意警告。";
    some_fail() "Some checks failed." "部分检查未通过。";
}
