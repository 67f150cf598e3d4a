//! Messages about queues, their coverage and their dead letters.

messages! {
    job_names_empty(name) "the queue {name} has an empty `job_names`. List the names of the jobs that are claims, or remove the key"
        "队列 {name} 的 `job_names` 为空。请列出属于抢购记录的任务名，或删除该配置项";
    failed_set_is_implicit(name) "the bullmq queue {name} cannot have `role = \"dead_letters\"`. The failed jobs of each bullmq queue are already the dead-letter queue NAME:failed, so remove `role`"
        "bullmq 队列 {name} 不能设置 `role = \"dead_letters\"`。每个 bullmq 队列的失败任务已经是死信队列 NAME:failed，请删除 `role`";
    job_hash_missing(id, key) "Cannot retry BullMQ job {id}: its hash {key} does not exist. Run `flashops dead-letters discard --id {id}`."
        "无法重试 BullMQ 任务 {id}：其哈希 {key} 不存在。请运行 `flashops dead-letters discard --id {id}`。";

    lag_not_finite(series, value) "The lag is unknown: {series} is {value}, expected a message count. Check the exporter's log, and that the consumer group has committed an offset."
        "积压量未知：{series} 的值为 {value}，应为消息数。请检查导出器日志，并确认消费组已提交位点。";
    partition_lag_missing(metric, partition, topic) "The lag is unknown: {metric} has no sample for partition {partition} of topic {topic}. Check that the partition has a leader, and the exporter's log."
        "积压量未知：{metric} 缺少主题 {topic} 分区 {partition} 的样本。请确认该分区有 leader，并检查导出器日志。";
    delayed_retries_unreported(metric) "{metric} does not count a retry that is still waiting for its delay, which can be two hours. Check the consumers' logs for messages that failed in that time."
        "{metric} 不包含仍在等待延迟（最长两小时）的重试消息。请查看消费者日志，确认这段时间内没有消费失败的消息。";
    retries_unreported(series) "{series} excludes RocketMQ's retry topic, and the page has no rocketmq_group_retrydiff or is_retry=\"true\" sample for that group. Check its %RETRY% topic with `mqadmin consumerProgress`."
        "{series} 不含 RocketMQ 的重试主题，且页面上没有该消费组的 rocketmq_group_retrydiff 或 is_retry=\"true\" 样本。请用 `mqadmin consumerProgress` 检查其 %RETRY% 主题。";
    dead_letter_topic_occupied(topic, messages) "RocketMQ dead-letter topic {topic} holds {messages}. Resend or consume them with RocketMQ's tools."
        "RocketMQ 死信主题 {topic} 中有 {messages}。请用 RocketMQ 的工具重发或消费它们。";

    topology_unreadable(queue, cause) "Cannot read the exchanges, bindings and policies of RabbitMQ queue {queue}: {cause}"
        "无法读取 RabbitMQ 队列 {queue} 的交换机、绑定和策略：{cause}";
    unmapped_queue_occupied(name, messages, mapped) "RabbitMQ queue {name} holds {messages} and can hold claims of queue {mapped}, but is not in [[queues]] for the same campaigns. Wait until it is empty, or add it, with `role = \"dead_letters\"` if its messages need a replay."
        "RabbitMQ 队列 {name} 中有 {messages}，可能是队列 {mapped} 的抢购记录，但它未在 [[queues]] 中为相同的活动配置。请等待其清空，或添加该队列；若其消息需要重放，请设置 `role = \"dead_letters\"`。";
    unmapped_depth_unknown(name, mapped, state) "RabbitMQ queue {name} can hold claims of queue {mapped}, but reports no depth (state: {state}). Check it with `rabbitmqctl list_queues`."
        "RabbitMQ 队列 {name} 可能存放队列 {mapped} 的抢购记录，但未报告深度（状态：{state}）。请用 `rabbitmqctl list_queues` 检查。";
    stream_backlog_unknown(name, mapped) "RabbitMQ stream {name} can hold claims of queue {mapped}, and retains consumed messages, so its backlog is unknown. Check the offsets of its consumers."
        "RabbitMQ 流 {name} 可能存放队列 {mapped} 的抢购记录，且会保留已消费的消息，因此积压量未知。请检查其消费者的位点。";
    delayed_exchange_unreadable(exchange, mapped) "RabbitMQ exchange {exchange} has type x-delayed-message and can hold claims of queue {mapped}, which cannot be counted. Wait for the maximum delay that the shop uses."
        "RabbitMQ 交换机 {exchange} 的类型为 x-delayed-message，可能存放队列 {mapped} 的抢购记录，且无法统计。请等待商城使用的最长延迟时间。";

    delivery_note() "In RabbitMQ a look is a delivery. Messages that stay in a quorum queue are republished to it, so that its delivery limit does not drop them."
        "在 RabbitMQ 中，查看即投递。留在仲裁队列中的消息会被重新发布到该队列，以免因投递上限而被丢弃。";
    requeue_unavailable(queue, cause) "No message was read from quorum queue {queue}: its delivery limit drops messages that are not republished, and a test publish failed. Grant write permission on amq.default, and clear any broker alarm. Cause: {cause}"
        "未从仲裁队列 {queue} 读取任何消息：未重新发布的消息会因投递上限被丢弃，而测试发布失败。请授予 amq.default 的写权限，并解除消息服务器告警。原因：{cause}";
    requeue_failed(messages, queue, cause) "Cannot republish {messages} to {queue}, so the broker requeues them and counts a delivery. Copies are saved in the table flashops_discards. Cause: {cause}"
        "无法将 {messages}重新发布到 {queue}，消息服务器会将其重新入队并计一次投递。副本已存入 flashops_discards 表。原因：{cause}";
    replay_exchange_failed(queue, routing_key, cause) "A replay into {queue} needs a temporary exchange, because its routing key {routing_key} is the name of another queue. Grant configure, write and read permission on `^flashops\\.`, and write permission on {queue}. Cause: {cause}"
        "重放到 {queue} 需要临时交换机，因为其路由键 {routing_key} 是另一个队列的名称。请授予 `^flashops\\.` 的配置、写和读权限，以及 {queue} 的写权限。原因：{cause}";
}
