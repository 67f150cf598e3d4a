//! Messages about input files: encodings, size limits and columns.

messages! {
    invalid_text(path, line, encoding) "{path}, line {line}: the bytes are not valid {encoding}. Save the file as UTF-8."
        "{path} 第 {line} 行：内容不是有效的 {encoding}。请将文件另存为 UTF-8。";
    invalid_table_text(path, line, encoding) "{path}, line {line}: the bytes are not valid {encoding}. Nothing was written. Save the file as \"CSV UTF-8\", or name its encoding, like --encoding gbk (in the console, the encoding field)."
        "{path} 第 {line} 行：内容不是有效的 {encoding}。没有写入任何内容。请另存为“CSV UTF-8”，或指定编码，例如 --encoding gbk（控制台中为“编码”一栏）。";
    not_text(path) "{path} is not a text file: it contains NUL bytes. Save it as CSV or plain text, in UTF-8."
        "{path} 不是文本文件：其中含有 NUL 字节。请另存为 UTF-8 编码的 CSV 或纯文本。";
    too_many_cells(path, limit) "{path} has more than the limit of {limit} cells. Remove the columns that are not needed, or split the file."
        "{path} 超过了 {limit} 个单元格的上限。请删除不需要的列，或拆分文件。";
    too_many_order_ids(path, limit) "{path} has more than the limit of {limit} distinct order ids. Nothing was written. Split the file."
        "{path} 超过了 {limit} 个不同订单号的上限。没有写入任何内容。请拆分文件。";
    too_many_plan_values(path, limit) "{path} has more than the limit of {limit} JSON values. Write one plan for each campaign."
        "{path} 超过了 {limit} 个 JSON 值的上限。请为每个活动单独生成计划。";
    ambiguous_id_column(path, line, id_heading, column_number, other_heading, value) "{path}, line {line}: the order id may be in column `{id_heading}` or in column {column_number} (`{other_heading}`), which holds {value}. Nothing was written. Head the right column `order`. If the heading is garbled, name the file's encoding, like --encoding gbk."
        "{path} 第 {line} 行：订单号可能在 `{id_heading}` 列，也可能在第 {column_number} 列（`{other_heading}`，值为 {value}）。没有写入任何内容。请将正确一列的标题设为 `order`。如果标题是乱码，请指定文件编码，例如 --encoding gbk。";
    unknown_columns(headings, known_columns, first_heading) "Unknown columns: {headings}. Nothing was imported. Rename each to one of {known_columns}, or skip it with --ignore-column \"{first_heading}\" (in the console, the field for columns to ignore)."
        "无法识别的列：{headings}。没有导入任何内容。请改名为 {known_columns} 之一，或用 --ignore-column \"{first_heading}\" 跳过（控制台中为“忽略的列”一栏）。";
    duplicate_column(first, second) "The columns {first} and {second} mean the same. Remove one, or skip it with --ignore-column \"{second}\"."
        "{first} 和 {second} 两列含义相同。请删除其中一列，或用 --ignore-column \"{second}\" 跳过。";
    invalid_total_remark(heading) "Cannot interpret the remark in the heading `{heading}`, which may change what the values mean. Remove it and write the values in single units, or give one scale, like (k) or (万)."
        "无法理解标题 `{heading}` 中的备注，它可能改变数值的含义。请删除备注并按件数填写，或只注明一个数量级，例如 (千) 或 (万)。";
    invalid_limit_remark(heading) "Cannot interpret the remark in the heading `{heading}`, which may change what the values mean. Remove it, and write the units that one buyer may claim in the whole campaign, or 0 for no limit."
        "无法理解标题 `{heading}` 中的备注，它可能改变数值的含义。请删除备注，并填写每位买家在整场活动中可购买的件数，0 表示不限。";
    invalid_time_remark(heading) "Cannot interpret the remark in the heading `{heading}`, which may change what the times mean. Give one zone, like (UTC), (+08:00) or (America/New_York), or remove the remark to use `time_zone`. Write dates like 2027-03-01 20:00."
        "无法理解标题 `{heading}` 中的备注，它可能改变时间的含义。请只注明一个时区，例如 (北京时间)、(+08:00) 或 (America/New_York)，或删除备注以使用 `time_zone`。日期请写成 2027-03-01 20:00 这样。";
    invalid_duration_remark(heading) "Cannot interpret the remark in the heading `{heading}`, which may change what the values mean. Give one unit, like (minutes) or (hours), or remove the remark and write values like 15m."
        "无法理解标题 `{heading}` 中的备注，它可能改变数值的含义。请只注明一个单位，例如 (分钟) 或 (小时)，或删除备注并写成 15分钟 这样。";
    invalid_scaled_count(cell, heading, factor) "The heading `{heading}` multiplies {cell} by {factor}, and the result is ambiguous or not a valid total. Write a number like 2 or 1.5, or remove the remark and write the values in single units."
        "标题 `{heading}` 表示将 {cell} 乘以 {factor}，但结果有歧义或不是有效的总量。请写成 2 或 1.5 这样，或删除备注并按件数填写。";
    heading_zone_missing(zoned_heading, other_heading) "The heading `{zoned_heading}` names a zone other than `time_zone`, and `{other_heading}` names none. Name the zone in both headings."
        "标题 `{zoned_heading}` 注明的时区与 `time_zone` 不同，而 `{other_heading}` 没有注明时区。请在两个标题中都注明时区。";
    columns_ignored(headings) "Ignored columns: {headings}." "已忽略的列：{headings}。";
    ignored_columns_absent(headings) "The file has no such column to ignore: {headings}."
        "文件中没有这些要忽略的列：{headings}。";
    audit_insert_failed(id, cause) "No campaign was created, because the audit entry for campaign {id} could not be written: {cause} Run the command again."
        "没有创建任何活动，因为无法写入活动 {id} 的审计记录：{cause} 请重新运行该命令。";
    field_path() "file" "文件";
    field_encoding() "encoding (optional, like gbk)" "编码（可选，如 gbk）";
    field_ignored_columns() "columns to ignore (a, b)" "忽略的列（用逗号分隔）";
}
