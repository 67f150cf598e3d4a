//! Finds the order ids in a text file: one on each line, or one column of a table.

use std::path::Path;

use encoding_rs::Encoding;

use super::spreadsheet::{self, Rows, is_scientific_notation, normalize_header, normalize_id, strip_digit_grouping};
use crate::config::read_bytes;
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};

const MAX_FILE_MEGABYTES: u64 = 64;
const MAX_CELL_COUNT: usize = 10_000_000;
/// The header row is among this many first rows.
const HEADER_SEARCH_ROW_COUNT: usize = 20;
/// Headers of an order id column, without case, spaces or punctuation.
const ORDER_HEADERS: &str = "order orders orderid orderids orderno ordernum ordernumber ordersn \
    订单 订单号 订单号码 订单编号 订单id 訂單 訂單號 訂單編號";
/// Headers that count only if the row has none of `ORDER_HEADERS`. They can also label a row number column.
const GENERIC_HEADERS: &str = "id ids";
/// Last words of headers that name something other than an order, such as `user_id` or `pay_time`.
const NON_ORDER_SUFFIXES: &str = "buyer user uid customer member account campaign activity voucher coupon sale sku item \
    product goods shop status state type time date edat quantity qty units count amount price total note notes remark \
    comment reason name phone mobile 买家 用户 客户 会员 活动 券 商品 店铺 状态 类型 方式 时间 日期 数量 金额 价格 备注 原因 名 名称 手机 电话";
const ID_SUFFIXES: [&str; 7] = ["id", "no", "number", "code", "编号", "号码", "号"];

/// A non-empty cell that is, or may be, an order id.
pub struct Cell {
    pub line: u64,
    pub text: String,
    /// Whether it is in a title above the header row.
    pub is_title: bool,
}

#[derive(Clone, Copy)]
struct HeaderPosition {
    row_index: usize,
    column_index: usize,
    is_generic: bool,
}

/// Finds the one header that names order ids.
fn find_header(rows: &Rows) -> Option<HeaderPosition> {
    // Uses the last matching row near the top, because a title above the headers may itself read "Orders".
    let find_by_names = |names: &str, is_generic| {
        let has_matching_name = |cell: &str| {
            let normalized = normalize_header(cell);
            names.split(' ').any(|name| name == normalized)
        };
        rows.iter().take(HEADER_SEARCH_ROW_COUNT).rev().find_map(|(_, cells)| {
            let mut columns = cells.iter().enumerate().filter(|(_, cell)| has_matching_name(cell));
            let (column_index, _) = columns.next().filter(|_| columns.next().is_none())?;
            let row_index = rows.iter().position(|(_, earlier)| earlier == cells)?;
            Some(HeaderPosition { row_index, column_index, is_generic })
        })
    };
    match (find_by_names(ORDER_HEADERS, false), find_by_names(GENERIC_HEADERS, true)) {
        (Some(order), Some(generic)) if generic.row_index > order.row_index => Some(generic),
        (order, generic) => order.or(generic),
    }
}

/// Whether `header` shows that its column holds no order ids. Returns `false` for an unknown or misdecoded header.
fn is_non_order_header(header: &str) -> bool {
    let normalized = normalize_header(header);
    let stems = ID_SUFFIXES.iter().filter_map(|suffix| normalized.strip_suffix(suffix));
    stems.chain([normalized.as_str()]).any(|stem| NON_ORDER_SUFFIXES.split(' ').any(|suffix| stem.ends_with(suffix)))
}

fn resembles_id(cell: &str) -> bool {
    let (id, _) = normalize_id(cell);
    let is_token = id.chars().all(|character| character.is_ascii_alphanumeric() || "-_#".contains(character));
    is_token && id.contains(|character: char| character.is_ascii_digit()) || is_scientific_notation(&id)
}

/// The order id column of a table that has a header row.
struct IdColumn<'a> {
    path: &'a Path,
    headers: Vec<String>,
    index: usize,
    /// Other columns that may hold the order ids instead, in ascending order.
    candidate_indexes: Vec<usize>,
}

impl<'a> IdColumn<'a> {
    fn new(path: &'a Path, headers: Vec<String>, position: HeaderPosition) -> Self {
        let is_candidate = |index: &usize| {
            position.is_generic && *index != position.column_index && !is_non_order_header(&headers[*index])
        };
        let candidate_indexes = (0..headers.len()).filter(is_candidate).collect();
        Self { path, headers, index: position.column_index, candidate_indexes }
    }

    fn read_id(&self, line: u64, mut cells: Vec<String>) -> Result<String> {
        let path = self.path.display();
        // A row that is wider than its header has a separator inside a value.
        if cells.iter().skip(self.headers.len()).any(|cell| !cell.is_empty()) {
            return Err(Error::invalid_input(message::list_too_wide(path, line)));
        }
        let Some(id) = cells.get(self.index).filter(|cell| !cell.is_empty()) else {
            return Err(Error::invalid_input(message::list_blank(path, line)));
        };
        let mut candidates = self.candidate_indexes.iter().map_while(|index| Some((*index, cells.get(*index)?)));
        if let Some((index, value)) = candidates.find(|(_, value)| *value != id && resembles_id(value)) {
            return Err(Error::invalid_input(i18n::file::ambiguous_id_column(
                path,
                line,
                &self.headers[self.index],
                index + 1,
                i18n::truncate_to_width(&self.headers[index], 40),
                i18n::truncate_to_width(value, 40),
            )));
        }
        Ok(cells.swap_remove(self.index))
    }
}

/// Calls `visit` with each order id and title cell of the file. Rows are parsed one at a time.
pub fn read_cells(
    path: &Path,
    encoding: Option<&'static Encoding>,
    mut visit: impl FnMut(Cell) -> Result<()>,
) -> Result<()> {
    let source = spreadsheet::decode_table(&read_bytes(path, MAX_FILE_MEGABYTES)?, path, encoding, MAX_CELL_COUNT)?;
    let separator = spreadsheet::detect_separator(&source, |rows| {
        find_header(rows).map(|position| rows[position.row_index].1.len())
    });
    let mut remaining_rows = spreadsheet::parse_rows(&source, separator);
    let first_rows: Rows = remaining_rows.by_ref().take(HEADER_SEARCH_ROW_COUNT).collect();
    let is_one_line_of_ids = first_rows.len() == 1 && strip_digit_grouping(source.trim()).is_none();
    let position = find_header(&first_rows);
    let mut rows = first_rows.into_iter().chain(remaining_rows);

    let Some(position) = position else {
        for (line, mut cells) in rows {
            cells.retain(|cell| !cell.is_empty());
            if cells.len() > 1 && !is_one_line_of_ids {
                let columns = i18n::format_truncated_list(cells.iter(), cells.len());
                return Err(Error::invalid_input(message::list_ambiguous(path.display(), columns)));
            }
            cells.into_iter().try_for_each(|text| visit(Cell { line, text, is_title: false }))?;
        }
        return Ok(());
    };
    for (line, cells) in rows.by_ref().take(position.row_index) {
        cells.into_iter().try_for_each(|text| visit(Cell { line, text, is_title: true }))?;
    }
    let Some((_, headers)) = rows.next() else { return Ok(()) };
    let column = IdColumn::new(path, headers, position);
    for (line, cells) in rows.filter(|(_, cells)| *cells != column.headers) {
        visit(Cell { line, text: column.read_id(line, cells)?, is_title: false })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_suffixes_exclude_a_column() {
        for header in ["user_id", "Buyer", "order_status", "created_at", "用户编号", "下单时间", "手机号"] {
            assert!(is_non_order_header(header), "{header}");
        }
        for header in ["", "Order Ref", "customer_order_no", "单号", "交易流水号", "¶©µ¥ºÅ"] {
            assert!(!is_non_order_header(header), "{header}");
        }
    }
}
