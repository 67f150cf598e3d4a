//! The check results that `doctor` and `preflight` report.

use serde::Serialize;

use crate::domain::CampaignId;
use crate::i18n::{check as message, label};

/// The result of a check, in increasing order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckLevel {
    Pass,
    Note,
    Warn,
    /// The check could not be completed.
    Unknown,
    Fail,
}

impl CheckLevel {
    pub fn label(self) -> String {
        match self {
            Self::Pass => label::pass(),
            Self::Note => label::note(),
            Self::Warn => label::warn(),
            Self::Unknown => label::unknown(),
            Self::Fail => label::fail(),
        }
    }

    /// Returns the verdict of a preflight whose most severe check has this level.
    pub fn format_preflight_verdict(self) -> String {
        match self {
            Self::Pass | Self::Note => message::go(),
            Self::Warn => message::go_with_warnings(),
            Self::Unknown => message::not_all_checked(),
            Self::Fail => message::no_go(),
        }
    }

    /// Returns the summary of a `doctor` run whose most severe check has this level.
    pub fn format_health_summary(self) -> String {
        match self {
            Self::Pass | Self::Note => message::all_well(),
            Self::Warn => message::some_warn(),
            Self::Unknown => message::not_all_checked(),
            Self::Fail => message::some_fail(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    pub name: String,
    pub campaign: Option<CampaignId>,
    pub level: CheckLevel,
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checklist(pub Vec<Check>);

impl Checklist {
    pub fn add_check(&mut self, name: &str, (level, detail): (CheckLevel, String)) {
        self.0.push(Check { name: name.into(), campaign: None, level, detail });
    }

    pub fn add_campaign_check(&mut self, campaign: &CampaignId, name: &str, (level, detail): (CheckLevel, String)) {
        self.0.push(Check { name: name.into(), campaign: Some(campaign.clone()), level, detail });
    }

    pub fn get_max_level(&self) -> CheckLevel {
        self.0.iter().map(|check| check.level).max().unwrap_or(CheckLevel::Pass)
    }
}

impl Check {
    pub fn format_title(&self) -> String {
        let name = crate::i18n::translate_identifier(&self.name);
        self.campaign.as_ref().map_or_else(|| name.clone(), |campaign| format!("{campaign} {name}"))
    }
}
