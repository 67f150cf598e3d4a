//! What can be wrong with a config.

messages! {
    not_found() "There is no config. Run `flashops init --attached` for a shop that exists or `flashops init` for a new one, pass --config FILE, or try `flashops demo`."
        "找不到配置。已有商城请运行 `flashops init --attached`，新商城请运行 `flashops init`；也可以用 --config FILE 指定，或试试 `flashops demo`。";
    at_line(path, line, problem) "{path}, line {line}: {problem}. Fix that line; docs/configuration.md lists every key."
        "{path} 第 {line} 行：{problem}。请修改该行；docs/configuration.md 列出了所有配置项。";
    in_file(path, problem) "{path}: {problem}." "{path}：{problem}。";
    wrong_type(expected) "this value is of the wrong kind; expected {expected}"
        "这个值的类型不对，应为 {expected}";
    unset_variable(name) "the environment variable {name} is not set" "环境变量 {name} 未设置";
    unclosed_variable() "a ${{ has no closing }}; write $${{ for the characters themselves"
        "${{ 缺少对应的 }}；若要写这两个字符本身，请写 $${{";
    bad_url(cause) "this is not a URL ({cause}); a password with special characters belongs in `password`"
        "这不是合法的 URL（{cause}）；含特殊字符的密码请写在 `password` 中";
    misplaced_url_parameter(part) "the {part} of this URL contains a parameter or a login; start parameters with ? and join them with &; a password belongs in `password`"
        "这个 URL 的 {part} 部分含有参数或登录信息；参数应以 ? 开头、以 & 连接，密码请写在 `password` 中";
    wrong_scheme(key, schemes) "{key} must start with one of: {schemes}"
        "{key} 必须以下列之一开头：{schemes}";
    bad_duration() "this is not a duration; write it like 90s, 15m or 2h" "这不是时长；请写成 90s、15m 或 2h";
    bad_total(most) "a total is a whole number from 0 to {most}" "总量应为 0 到 {most} 的整数";
    bad_time(typed) "{typed} is not a time; write it like 2027-03-01 20:00, 2027-03-01T12:00:00Z, now or +10m"
        "{typed} 不是时间；请写成 2027-03-01 20:00、2027-03-01T12:00:00Z、now 或 +10m";
    bad_range(typed) "{typed} is not an address; write it like 10.0.0.7 or 10.0.0.0/8"
        "{typed} 不是地址；请写成 10.0.0.7 或 10.0.0.0/8";
    one_topology() "[redis] needs exactly one of `url`, `cluster = [URL, ...]` and `sentinel = {{ urls = [URL, ...], name = NAME }}`"
        "[redis] 必须且只能有 `url`、`cluster = [URL, ...]`、`sentinel = {{ urls = [URL, ...], name = NAME }}` 之一";
    not_certificates(path) "{path} holds no certificate. `ca_file` names the authority's certificate as PEM text, which starts with BEGIN CERTIFICATE."
        "{path} 中没有证书。`ca_file` 应是 PEM 格式的 CA 证书，以 BEGIN CERTIFICATE 开头。";
    bad_prefix() "[shop] `key_prefix` must not be empty, or hold spaces, braces or angle brackets"
        "[shop] 的 `key_prefix` 不能为空，也不能含空格、花括号或尖括号";
    bad_through(name) "[worker] `through` names {name}, which must be a rabbitmq queue of claims in [[queues]], shared by all campaigns"
        "[worker] 的 `through` 指向 {name}，它必须是 [[queues]] 中所有活动共用的 rabbitmq 抢购队列";
    attached_only(key) "a native shop takes no `{key}` in [shop]; remove it, or set `kind = \"attached\"`"
        "自建商城的 [shop] 不接受 `{key}`；请删除它，或设置 `kind = \"attached\"`";
    native_counter() "a native shop's counter" "自建商城的库存";
    empty_secret() "[serve] `jwt_secret` is empty, or names an environment variable that is not set. Set it to the secret that signs buyers' tokens."
        "[serve] 的 `jwt_secret` 为空，或引用了未设置的环境变量。请设为签发买家令牌的密钥。";
    weak_secret(bytes) "[serve] `jwt_secret` is too weak: it needs at least {bytes} random characters. Make one with `openssl rand -hex 32`."
        "[serve] 的 `jwt_secret` 太弱：至少需要 {bytes} 个随机字符。可用 `openssl rand -hex 32` 生成。";
    no_identity() "[serve] does not say who a buyer is. Set `jwt_secret`, or `buyer_header` behind a gateway."
        "[serve] 没有说明如何识别买家。请设置 `jwt_secret`，或在网关之后使用 `buyer_header`。";
    bad_header(name) "[serve] `buyer_header` is {name}, which is not a header's name. Write it like X-Buyer."
        "[serve] 的 `buyer_header` 是 {name}，这不是合法的请求头名称。请写成 X-Buyer。";
    header_from_anyone(address) "On {address}, anyone could name a buyer in `buyer_header`. List the gateway in [serve] `trusted_proxies`."
        "监听 {address} 时，任何人都能用 `buyer_header` 冒充买家。请把网关写入 [serve] 的 `trusted_proxies`。";
    bad_zone() "this is not a time zone; write it like +08:00 or Asia/Shanghai"
        "这不是时区；请写成 +08:00 或 Asia/Shanghai";
    bad_template() "each < in a key needs a column name and a >, and two such parts need text between them"
        "键中的每个 < 之后都要有列名和 >，两个这样的部分之间还要有其他文字";
    needs(place, key) "{place} needs `{key}`" "{place} 缺少 `{key}`";
    not_for_kind(place, key) "{place} is of a kind that takes no `{key}`; remove it"
        "{place} 的类型不接受 `{key}`；请删除";
    queue(name) "the queue {name}" "队列 {name}";
    repeated_name(name) "two queues or services are named {name}; give each its own name"
        "有两个队列或服务都叫 {name}；请分别命名";
    bad_replay_to(name) "`replay_to` of the queue {name} must name a queue of claims of the same kind"
        "队列 {name} 的 `replay_to` 必须指向同类型的抢购队列";
    dead_letter_kind(name) "the queue {name} holds dead letters, which must be a stream, a list or rabbitmq"
        "队列 {name} 存放死信，其类型必须是 stream、list 或 rabbitmq";
    synchronous_with_queues() "[shop] says `synchronous = true` but [[queues]] lists some; remove one or the other"
        "[shop] 写了 `synchronous = true`，但 [[queues]] 又列出了队列；请删除其中之一";
    production_needs_state() "with `production = true`, add a [state] section that all operators share, so that there is one audit log"
        "`production = true` 时，请添加所有操作员共用的 [state]，以保证只有一份审计日志";
    needs_redis(what) "{what} is in Redis, so add a [redis] section" "{what}位于 Redis，请添加 [redis]";
    holders_need_counter() "[shop.holders] needs a [shop.counter]"
        "[shop.holders] 需要 [shop.counter]";
    buyer_in_key() "a holder key has <buyer> in it exactly once when `form` is \"flag\" or \"count\", and no other key has it"
        "`form` 为 \"flag\" 或 \"count\" 时，占用标记的键必须恰好含一个 <buyer>，其他键都不能含";
    flag_needs_clear_to(key) "the sold-out flag {key} needs `clear_to`: the value that means it is not sold out"
        "售罄标记 {key} 需要 `clear_to`，即表示未售罄的值";
    release_shards(key) "[shop] `{key}` must be one list of statements, or one such list for each `orders` query"
        "[shop] 的 `{key}` 必须是一组语句，或为每条 `orders` 查询各写一组";
    unknown_mute(name, names) "[alerts] mutes {name}, which is not one of: {names}"
        "[alerts] 屏蔽了 {name}，但它不在此列：{names}";
    unknown_parameter(key, name, names) "[shop] `{key}` uses :{name}, which it cannot bind. Use only: {names}."
        "[shop] 的 `{key}` 使用了无法绑定的 :{name}。只能使用：{names}。";
    missing_parameter(key, name) "[shop] `{key}` never uses :{name}, so it would touch the wrong rows. Add it to the WHERE clause."
        "[shop] 的 `{key}` 没有使用 :{name}，会影响到不相干的行。请把它加入 WHERE 条件。";
    several_statements(key) "[shop] `{key}` holds more than one statement in a string. Give each its own string."
        "[shop] 的 `{key}` 在一个字符串里写了多条语句。请每条单独写。";
    missing_column(key, column, columns) "[shop] `{key}` returns no column {column}; it returns: {columns}. Add it, with AS if need be."
        "[shop] 的 `{key}` 没有返回 {column} 列；它返回的是：{columns}。请补上，必要时用 AS。";
    missing_stock_column(columns) "[shop] `campaigns` returns neither total nor remaining; it returns: {columns}. Add one, with AS if need be."
        "[shop] 的 `campaigns` 既没有返回 total 也没有返回 remaining；它返回的是：{columns}。请补上一个，必要时用 AS。";
    bad_column(key, column, problem) "[shop] `{key}`, column {column}: {problem}."
        "[shop] 的 `{key}`，{column} 列：{problem}。";
    is_null() "a row has NULL here. Use COALESCE, or leave such rows out"
        "有一行在此处为 NULL。请使用 COALESCE，或排除这些行";
    not_units(value) "{value} is not a whole number of units. Map a numeric column"
        "{value} 不是整数件数。请映射数值列";
    not_an_id() "this cannot be an id. Map a number, text or UUID column"
        "这不能作为编号。请映射数字、文本或 UUID 列";
    not_a_time(value) "{value} is not a time. Map a date and time column, or Unix seconds"
        "{value} 不是时间。请映射日期时间列或 Unix 秒数";
    not_a_state(value) "{value} is not a state. Use CASE to give 'unpaid', 'confirmed' or 'released'"
        "{value} 不是订单状态。请用 CASE 给出 'unpaid'、'confirmed' 或 'released'";
    zone_needed() "its times have no zone. Set `time_zone` in [shop] to the zone that the shop writes them in"
        "其时间不带时区。请把 [shop] 的 `time_zone` 设为商城写入时所用的时区";
    repeated_campaign(id) "[shop] `campaigns` returns the id {id} twice. Make it return one row for each campaign."
        "[shop] 的 `campaigns` 两次返回编号 {id}。请让每个活动只返回一行。";
    too_many_campaigns(limit) "[shop] `campaigns` returns more than {limit} rows. Add a WHERE clause that leaves out old campaigns."
        "[shop] 的 `campaigns` 返回了超过 {limit} 行。请用 WHERE 排除旧活动。";
    shared_counter(key, first, second) "The campaigns {first} and {second} would share the counter {key}. Put <id> in [shop.counter], or have `campaigns` return only one of them."
        "活动 {first} 和 {second} 会共用库存键 {key}。请在 [shop.counter] 中加入 <id>，或让 `campaigns` 只返回其中一个。";
    query_failed(key, cause) "[shop] `{key}` failed. {cause}" "[shop] 的 `{key}` 执行失败。{cause}";
    exists(path) "{path} already exists, and init never overwrites. Edit it, or name another file with --config."
        "{path} 已存在，init 从不覆盖。请直接编辑它，或用 --config 指定其他文件。";
    written_native(path) "Wrote {path}. Edit its stores, then run `flashops migrate`. For a shop that already exists, use `flashops init --attached` instead."
        "已写入 {path}。请修改其中的存储地址，再运行 `flashops migrate`。若商城已经存在，请改用 `flashops init --attached`。";
    written(path) "Wrote {path}. Edit it to describe your shop, then run `flashops doctor`."
        "已写入 {path}。请按你的商城修改，再运行 `flashops doctor`。";
}
