//! What a drill says.

messages! {
    not_in_production() "Refused: a drill makes real orders, and this config says `production = true`. Use a staging shop."
        "已拒绝：演练会产生真实订单，而此配置写着 `production = true`。请使用测试环境。";
    out_of_bounds(buyers, seconds, connections) "A drill takes 1 to {buyers} buyers, 1 to {seconds} seconds and 1 to {connections} connections."
        "演练可使用 1 到 {buyers} 位买家、1 到 {seconds} 秒、1 到 {connections} 个连接。";
    bad_share() "a share is from 0 to 1, like 0.8, or a percentage, like 80%"
        "比例应在 0 到 1 之间，如 0.8，或写成百分数，如 80%";
    bad_shape() "the shape is steady, ramp or spike" "流量形态应为 steady、ramp 或 spike";
    bad_url() "--url must be like http://127.0.0.1:8080." "--url 应形如 http://127.0.0.1:8080。";
    needs_template() "flashops does not know this shop's API. Describe its claim request with --template; docs/drill.md shows how."
        "flashops 不了解此商城的接口。请用 --template 描述其抢购请求；写法见 docs/drill.md。";
    bad_template(path, line) "{path}, line {line}: expected a line like `POST http://shop/buy/<campaign>`, then lines like `Name: value`, an empty line, and a body."
        "{path} 第 {line} 行：应先有形如 `POST http://shop/buy/<campaign>` 的一行，再是形如 `Name: value` 的若干行、一个空行和请求体。";
    needs_tokens() "The template uses <token>. Name a file with one on each line, with --tokens."
        "模板使用了 <token>。请用 --tokens 指定每行一个令牌的文件。";
    bad_tokens(path) "{path} must hold one token on each line, and the template must use <token>."
        "{path} 必须每行一个令牌，且模板必须使用 <token>。";
    cannot_pay() "Nobody can pay: set `jwt_secret` in [serve], or add the payment request to the template after a ### line. Or leave out --pay."
        "无法支付：请在 [serve] 中设置 `jwt_secret`，或在模板的 ### 行之后加上支付请求；也可以去掉 --pay。";
    drill_title(id) "Drill campaign {id}" "演练活动 {id}";
    will_drill(buyers, origin, time, shape) "Send {buyers} to {origin} over {time} ({shape}), wait for the queue, and reconcile"
        "在 {time} 内向 {origin} 发送 {buyers}的请求（{shape}），等待队列清空，再对账";
    one_buyer_a_token(count) "There are {count} tokens, so only that many buyers come."
        "令牌只有 {count} 个，因此只会有这么多买家。";
    drill_note() "The buyers make real orders and use up real stock. A drill does not undo them."
        "这些买家会产生真实订单并消耗真实库存。演练不会撤销它们。";
    not_open() "The campaign is not open, so the shop should refuse every claim."
        "活动不在进行中，商城应当拒绝所有抢购。";
    buying() "Buyers are arriving" "买家正在到来";
    awaiting_queue() "Waiting for the queue to drain" "正在等待队列清空";
    no_answers(origin, cause) "{origin} answered no request: {cause}. Check that the shop is running there."
        "{origin} 没有响应任何请求：{cause}。请确认商城正在该地址运行。";
    drilled(sent, accepted) "Sent {sent} claims, of which {accepted} were accepted."
        "共发送 {sent} 次抢购，其中 {accepted} 次被接受。";
    throughput(answers, time, rate) "{answers} answers in {time}: {rate}/s"
        "{time} 内收到 {answers} 个响应：{rate}/秒";
    latency(p50, p99, most) "Latency: p50 {p50}, p99 {p99}, longest {most}"
        "延迟：p50 {p50}，p99 {p99}，最长 {most}";
    outcomes(list) "Outcomes: {list}" "结果：{list}";
    unfinished(count) "{count} clicks were still waiting when time ran out."
        "时间用尽时仍有 {count} 次点击在等待。";
    payments(paid, failed) "Payments: {paid} made, {failed} failed" "支付：成功 {paid}，失败 {failed}";
    settled(units, time) "{units} reached the ledger, and the queue was empty {time} after the start."
        "{units}已落库，队列在开始后 {time} 清空。";
    not_drained(units) "{units} reached the ledger, and the queue stopped short of empty. Check its consumers."
        "{units}已落库，但队列未能清空。请检查其消费者。";
}
