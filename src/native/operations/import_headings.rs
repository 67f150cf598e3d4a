//! The columns of an import file, and the headings that name them.

use std::collections::HashSet;

use strum::VariantArray;

use crate::files::spreadsheet::{Rows, normalize_header};

const OPENING_BRACKETS: [char; 5] = ['(', '（', '[', '［', '【'];
/// The heading row is among this many first rows.
const HEADING_SEARCH_ROW_COUNT: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, VariantArray, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Column {
    Id,
    Total,
    Starts,
    Ends,
    Name,
    Item,
    BuyerLimit,
    PayWithin,
}

pub(super) const REQUIRED_COLUMNS: [Column; 4] = [Column::Id, Column::Total, Column::Starts, Column::Ends];

impl Column {
    /// Returns the accepted headings, without case, spaces, punctuation or a remark in brackets.
    fn get_headings(self) -> &'static str {
        match self {
            Self::Id => {
                "id campaign campaignid campaigncode campaignno code saleid promotionid activityid eventid \
                 活动 活动id 活动编号 活动编码 活动代码 编号 秒杀id 秒杀编号"
            }
            Self::Total => {
                "total stock units quantity qty inventory totalunits totalstock totalquantity stockquantity salestock \
                 总量 总数 总库存 库存 数量 活动库存 库存数量 库存总量 秒杀库存 总数量 库存量 活动数量 秒杀数量 发放数量 发放总量"
            }
            Self::Starts => {
                "starts start startsat startat starttime startdate startdatetime begins begin begintime opens opensat \
                 salestart salestarts 开始 开始时间 开始日期 开抢时间 开售时间 起始时间 活动开始 活动开始时间 秒杀开始时间"
            }
            Self::Ends => {
                "ends end endsat endat endtime enddate enddatetime closes closesat saleend saleends \
                 结束 结束时间 结束日期 截止时间 截止日期 活动结束 活动结束时间 秒杀结束时间"
            }
            Self::Name => {
                "name title campaignname campaigntitle salename promotionname activityname eventname productname \
                 producttitle itemname goodsname 名称 活动名称 活动名 活动标题 标题 商品名称 商品名 商品标题 产品名称 品名"
            }
            Self::Item => {
                "item itemid itemcode sku skuid skucode product productid productcode goodsid \
                 商品 商品id 商品编号 商品编码 产品id 产品编号 产品编码 sku编号 sku编码 货号"
            }
            Self::BuyerLimit => {
                "buyerlimit limit purchaselimit customerlimit userlimit perbuyer percustomer peruser perperson \
                 limitperbuyer limitpercustomer limitperuser limitperperson maxperbuyer maxpercustomer maxperuser \
                 maxperperson perbuyerlimit percustomerlimit peruserlimit perpersonlimit \
                 限购 每人限购 限购数量 限购数 限购件数 每人限购数量 每人限购数 每人限购件数 单人限购 每人限领 每人限量 每用户限购 用户限购"
            }
            Self::PayWithin => {
                "paywithin timetopay paymentwindow paymenttimeout paytimeout paymenttimelimit \
                 支付时限 付款时限 支付期限 付款期限 支付时间 支付超时 支付超时时间 付款时间"
            }
        }
    }

    pub fn parse(title: &str) -> Option<Self> {
        let name = normalize_header(split_remark(title).0);
        Self::VARIANTS.iter().copied().find(|column| column.get_headings().split(' ').any(|known| known == name))
    }
}

/// Returns the index of the row that names the most columns, and their count.
pub(super) fn find_headings(rows: &Rows) -> Option<(usize, usize)> {
    let count_columns =
        |cells: &[String]| cells.iter().filter_map(|cell| Column::parse(cell)).collect::<HashSet<_>>().len();
    let counts = rows.iter().take(HEADING_SEARCH_ROW_COUNT).map(|(_, cells)| count_columns(cells)).enumerate();
    counts.rev().max_by_key(|(_, count)| *count).filter(|(_, count)| *count >= 2)
}

/// Splits `title` at its first opening bracket, into a name and a remark that may be empty.
pub(super) fn split_remark(title: &str) -> (&str, &str) {
    title.split_once(OPENING_BRACKETS).unwrap_or((title, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_heading_is_normalized_and_names_one_column() {
        for column in Column::VARIANTS {
            for title in column.get_headings().split(' ') {
                assert_eq!(Column::parse(title), Some(*column), "{title}");
            }
        }
        assert_eq!(Column::parse(""), None);
    }
}
