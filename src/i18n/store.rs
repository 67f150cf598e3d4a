//! What can go wrong with a store, a queue or a scrape.

messages! {
    unreachable(store, address, cause) "Cannot reach {store} at {address}: {cause}. Check that it is running and that its url in the config is right."
        "无法连接位于 {address} 的 {store}：{cause}。请确认它在运行，且配置中的 url 正确。";
    unknown_primary(name) "the sentinels watch no primary named {name}" "哨兵没有监控名为 {name} 的主节点";
    primary_is_replica(name, host, port) "the sentinels name {host}:{port} as the primary of {name}, but it is a replica; a failover may be in progress"
        "哨兵将 {host}:{port} 指定为 {name} 的主节点，但它是副本；可能正在进行故障转移";
    cluster_node_failed(host, port, cause) "cluster node {host}:{port}: {cause}" "集群节点 {host}:{port}：{cause}";
    no_slots_assigned() "the cluster has no assigned slots" "集群没有已分配的槽位";
    cluster_needs_tcp(address) "`cluster` needs redis:// or rediss:// URLs, found {address}"
        "`cluster` 需要 redis:// 或 rediss:// 地址，实际为 {address}";
    twemproxy_unsupported(command) "{command} is not supported through twemproxy. To use it, set `url` in [redis] to the Redis server that has the keys."
        "通过 twemproxy 不支持 {command}。如需使用，请将 [redis] 的 `url` 设为存放这些键的 Redis 服务器。";
    changed_servers() "Redis restarted, failed over or moved a key while the holders were being read. Run it again."
        "读取持有者期间，Redis 发生了重启、主从切换或键迁移。请重新运行。";
    bad_certificate(store, address, cause) "The certificate of {store} at {address} cannot be verified: {cause}. Check the host name, and name a private authority in `ca_file`."
        "无法验证位于 {address} 的 {store} 的证书：{cause}。请核对主机名，私有 CA 请写入 `ca_file`。";
    tls_host_name_mismatch(store, address, cause, parameter) "The certificate of {store} at {address} cannot be verified: {cause}. Use a host name from the certificate, or add {parameter} to the url's parameters."
        "无法验证位于 {address} 的 {store} 的证书：{cause}。请使用证书中的主机名，或在 url 的参数中加入 {parameter}。";
    tls_required_in_production(store, address, cause, parameter) "`production = true` requires verified TLS to {store} at {address}, which failed: {cause}. Enable TLS on the server and set `ca_file` for a private CA, or add {parameter} to the url's parameters to connect without verification."
        "`production = true` 要求以经过验证的 TLS 连接位于 {address} 的 {store}，但连接失败：{cause}。请在服务器上启用 TLS，私有 CA 请写入 `ca_file`；若要不经验证连接，请在 url 的参数中加入 {parameter}。";
    tls_verified(address) "The connection to {address} uses TLS, and verifies the certificate and host name."
        "到 {address} 的连接使用 TLS，并验证证书和主机名。";
    tls_not_applicable(address) "{address} is a local file or Unix socket, and needs no TLS."
        "{address} 是本地文件或 Unix 套接字，不需要 TLS。";
    tls_unverified_on_loopback(address) "The loopback connection to {address} uses TLS, and does not verify the certificate."
        "到 {address} 的回环连接使用 TLS，但不验证证书。";
    tls_plaintext_on_loopback(address) "The loopback connection to {address} does not use TLS."
        "到 {address} 的回环连接未使用 TLS。";
    tls_unverified(address, parameter) "The connection to {address} uses TLS, but does not verify the certificate. Set {parameter} in the url's parameters, and `ca_file` for a private CA."
        "到 {address} 的连接使用 TLS，但不验证证书。请在 url 的参数中设置 {parameter}，私有 CA 请写入 `ca_file`。";
    tls_plaintext(address, parameter) "The connection to {address} does not use TLS. Enable TLS on the server, and set {parameter} in the url's parameters."
        "到 {address} 的连接未使用 TLS。请在服务器上启用 TLS，并在 url 的参数中设置 {parameter}。";
    lock_waits_denied() "Cannot read blocking transactions. Grant SELECT on performance_schema.data_lock_waits."
        "无法读取造成阻塞的事务。请授予 performance_schema.data_lock_waits 的 SELECT 权限。";
    invalid_format_version(table, address) "Cannot decode column `version` of {table} in {address}: expected a non-negative integer. Correct the row in SQL."
        "无法解析 {address} 中 {table} 的 `version` 列：应为非负整数。请用 SQL 修正该行。";
    no_answer(store, address, wait) "No answer from {store} at {address} within {wait}. Check its load and the network."
        "位于 {address} 的 {store} 在 {wait} 内没有响应。请检查其负载和网络。";
    bad_login(store, address) "The user or password for {store} at {address} was refused. Check them in the config."
        "位于 {address} 的 {store} 拒绝了用户名或密码。请检查配置。";
    denied(store, cause) "Permission denied by {store}: {cause}. Grant it, or use another user; docs/production.md lists what is needed."
        "{store} 拒绝了该操作：{cause}。请授予权限或换一个用户；docs/production.md 列出了所需权限。";
    rejected(store, cause) "Error from {store}: {cause}. Run `flashops doctor` to test the config."
        "{store} 报错：{cause}。请运行 `flashops doctor` 检查配置。";
    too_slow(store, wait) "A query ran on {store} for its limit of {wait}. Run `flashops doctor` for an index, or raise `scan_timeout` in [shop]."
        "一条查询在 {store} 上达到了 {wait} 的时限。请运行 `flashops doctor` 查看索引建议，或调高 [shop] 的 `scan_timeout`。";
    odd_reply(store, cause) "Unexpected reply from {store}: {cause}. Check that the config names the right server and keys."
        "{store} 返回了意外的内容：{cause}。请确认配置中的服务器和键名正确。";
    undecodable(kind) "its type {kind} cannot be read. CAST it to text, a number or a timestamp"
        "无法读取其类型 {kind}。请用 CAST 转为文本、数字或时间戳";
    unbound(name) "no value for :{name}" ":{name} 没有取值";
    out_of_range(value, kind) "{value} does not fit a column of type {kind}"
        "{value} 超出了 {kind} 类型列的范围";
    http_status(address, status) "{address} answered {status}. Check its url in the config."
        "{address} 返回了 {status}。请检查配置中的 url。";
    http_too_large(address, megabytes) "{address} sent more than the limit of {megabytes} MB. Point the url at a smaller page of metrics."
        "{address} 返回的内容超过了 {megabytes} MB 的上限。请让 url 指向更小的指标页。";
    scrape_is_html(address) "{address} sent a web page, not Prometheus text. Check the path, and whether it needs a login."
        "{address} 返回的是网页，而不是 Prometheus 文本。请检查路径，以及是否需要登录。";
    scrape_is_cut(address) "{address} sent metrics that stop in mid-line. Check the service's log."
        "{address} 返回的指标在行中间中断。请查看该服务的日志。";
    scrape_is_garbled(address, count) "{address} sent text that is not Prometheus metrics ({count} bad lines). Check the path."
        "{address} 返回的文本不是 Prometheus 指标（{count} 行有误）。请检查路径。";
    metric_absent(metric, address) "{address} has no {metric} with those labels. Check `metric` and `labels`, and that the consumer group has committed."
        "{address} 没有带这些标签的 {metric}。请检查 `metric` 和 `labels`，并确认消费组已提交过位点。";
    no_offset(metric) "{metric} is below zero, which means that the group has no committed offset. Start its consumers."
        "{metric} 小于零，说明消费组没有提交过位点。请启动其消费者。";
    stream_missing(key) "The stream {key} does not exist. Check `key`, or restart the shop's consumers so that they create it."
        "Stream {key} 不存在。请检查 `key`，或重启商城的消费者以创建它。";
    group_missing(key, group, groups) "The stream {key} has no group {group} (it has: {groups}). Check `group`, or restart the shop's consumers."
        "Stream {key} 没有消费组 {group}（现有：{groups}）。请检查 `group`，或重启商城的消费者。";
    bullmq_missing(key) "There is no BullMQ queue at {key}. Set `key` to its prefix and name, like bull:orders."
        "{key} 处没有 BullMQ 队列。请把 `key` 设为其前缀加名称，例如 bull:orders。";
    rabbit_queue_missing(queue, vhost) "RabbitMQ has no queue {queue} in the virtual host {vhost}. Check `queue` and the url."
        "RabbitMQ 的虚拟主机 {vhost} 中没有队列 {queue}。请检查 `queue` 和 url。";
    rabbit_needs_tag(address) "RabbitMQ's management API at {address} refused the user. Check the password, and give the user the `monitoring` tag."
        "位于 {address} 的 RabbitMQ 管理接口拒绝了该用户。请检查密码，并为其加上 `monitoring` 标签。";
    rabbit_no_depth(queue) "RabbitMQ has not yet reported the depth of {queue}. If this lasts, enable its queue totals."
        "RabbitMQ 尚未报告 {queue} 的深度。若持续如此，请开启队列统计。";
    rabbit_alarm() "the broker has a memory or disk alarm" "消息服务器触发了内存或磁盘告警";
    rabbit_blocked(count) "the broker is blocking {count} publishers" "消息服务器正在阻塞 {count} 个生产者";
    rabbit_unconfirmed(queue) "RabbitMQ did not take the message into {queue}, so it is still a dead letter. Check that the queue exists and has room."
        "RabbitMQ 没有把消息收入 {queue}，它仍是死信。请确认队列存在且未满。";
    state_not_migrated() "The [state] database has no flashops tables. Run `flashops migrate`."
        "[state] 数据库中没有 flashops 的表。请运行 `flashops migrate`。";
    tables_too_new(address, version) "The tables in {address} are of format {version}, from a later flashops. Upgrade flashops."
        "{address} 中的表是格式 {version}，来自更新的 flashops。请升级 flashops。";
    rabbit_refused(queue) "RabbitMQ did not take claims into {queue}, so they stay in the journal. Check that the queue exists and has room."
        "RabbitMQ 没有把抢购记录收入 {queue}，它们仍留在扣减流水中。请确认队列存在且未满。";
    no_data_folder() "There is no data folder for this user. Add a [state] section to the config."
        "此用户没有数据目录。请在配置中添加 [state]。";
    webhook_refused(answer) "The webhook refused the alert: {answer}. Check `webhook` and `webhook_format` in [alerts]."
        "Webhook 拒绝了告警：{answer}。请检查 [alerts] 的 `webhook` 和 `webhook_format`。";
}
