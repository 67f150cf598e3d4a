//! The Lua scripts. Each campaign script is prefixed with `prelude.lua`.

use std::sync::LazyLock;

use redis::{Script, ScriptInvocation};

use crate::domain::CampaignId;
use crate::native::NativeStore;

macro_rules! campaign_scripts {
    ($($name:ident $file:literal;)*) => {$(
        pub static $name: LazyLock<Script> =
            LazyLock::new(|| Script::new(concat!(include_str!("../lua/prelude.lua"), include_str!($file))));
    )*};
}

campaign_scripts! {
    ACKNOWLEDGE "../lua/acknowledge.lua";
    CLAIM "../lua/claim.lua";
    REQUEST_RECONCILE "../lua/doubt.lua";
    DROP_COUNTER "../lua/drop_counter.lua";
    GIVE_BACK "../lua/give_back.lua";
    PAUSE "../lua/halt.lua";
    HOLD "../lua/hold.lua";
    LOAD "../lua/load.lua";
    RECOUNT "../lua/recount.lua";
    SETTINGS "../lua/settings.lua";
    SNAPSHOT "../lua/standing.lua";
    READ_ENTRIES "../lua/take.lua";
}

pub static HEARTBEAT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../lua/presence.lua")));
pub static PROBE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../lua/probe.lua")));

impl NativeStore {
    /// Starts a call of `script` with the keys of `campaign`.
    pub(super) fn prepare_script(&self, script: &'static Script, campaign: &CampaignId) -> ScriptInvocation<'static> {
        script.key(&self.build_campaign_keys(campaign)[..])
    }
}
