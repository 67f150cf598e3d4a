//! Admission control: rate limits and concurrency limits that protect Redis.

use std::hash::{BuildHasher, Hash};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use foldhash::quality::RandomState;
use governor::clock::DefaultClock;
use governor::state::keyed::DashMapStateStore;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use hyper::HeaderMap;
use hyper::header::HeaderName;
use ipnet::IpNet;

use super::response::ApiError;
use crate::config::ServeConfig;
use crate::domain::BuyerId;

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);
/// IPv6 addresses that share this many leading bits count as one client.
const IPV6_CLIENT_PREFIX_LENGTH: u8 = 64;

/// Limits the number of concurrent requests. Every runtime writes to it, so it has its own cache line.
#[repr(align(128))]
pub struct ConcurrencyLimiter {
    used_count: AtomicU32,
    /// The maximum of `used_count`; zero means no limit.
    limit: u32,
}

pub struct ConcurrencyPermit<'a>(&'a ConcurrencyLimiter);

impl ConcurrencyLimiter {
    fn new(limit: u32) -> Self {
        Self { used_count: AtomicU32::new(0), limit }
    }

    pub fn used_count(&self) -> u32 {
        self.used_count.load(Relaxed)
    }

    pub fn try_acquire(&self) -> Result<ConcurrencyPermit<'_>, ApiError> {
        let previous_count = self.used_count.fetch_add(1, Relaxed);
        // Created first, so that dropping it also undoes the increment of a refused request.
        let permit = ConcurrencyPermit(self);
        if self.limit > 0 && previous_count >= self.limit { Err(ApiError::Overloaded) } else { Ok(permit) }
    }
}

impl Drop for ConcurrencyPermit<'_> {
    fn drop(&mut self) {
        self.0.used_count.fetch_sub(1, Relaxed);
    }
}

/// A token bucket per key. Only a randomly seeded hash of the key is stored, which needs no allocation.
struct KeyedRateLimiter {
    hasher: RandomState,
    by_hash: RateLimiter<u64, DashMapStateStore<u64, RandomState>, DefaultClock>,
}

impl KeyedRateLimiter {
    fn new(quota: Quota) -> Self {
        Self {
            hasher: RandomState::default(),
            by_hash: RateLimiter::dashmap_with_hasher(quota, RandomState::default()),
        }
    }

    fn try_acquire(&self, key: impl Hash) -> bool {
        self.by_hash.check_key(&self.hasher.hash_one(key)).is_ok()
    }

    fn prune(&self) {
        self.by_hash.retain_recent();
        if self.by_hash.is_empty() {
            self.by_hash.shrink_to_fit();
        }
    }
}

pub struct AdmissionControl {
    in_flight: ConcurrencyLimiter,
    waiters: ConcurrencyLimiter,
    trusted_proxies: Vec<IpNet>,
    per_buyer: Option<KeyedRateLimiter>,
    per_address: Option<KeyedRateLimiter>,
    total: Option<DefaultDirectRateLimiter>,
}

impl AdmissionControl {
    pub fn new(config: &ServeConfig) -> Self {
        let limits = config.limits;
        let quota = |rate| NonZeroU32::new(rate).map(Quota::per_second);
        Self {
            in_flight: ConcurrencyLimiter::new(limits.in_flight),
            waiters: ConcurrencyLimiter::new(limits.waiters),
            trusted_proxies: config.trusted_proxies.clone(),
            per_buyer: quota(limits.per_buyer).map(KeyedRateLimiter::new),
            per_address: quota(limits.per_address).map(KeyedRateLimiter::new),
            total: quota(limits.total).map(RateLimiter::direct),
        }
    }

    /// The limit on requests other than long polls.
    pub fn in_flight(&self) -> &ConcurrencyLimiter {
        &self.in_flight
    }

    /// The limit on long polls.
    pub fn waiters(&self) -> &ConcurrencyLimiter {
        &self.waiters
    }

    /// Returns the client's address. Each proxy appends its peer to `X-Forwarded-For`, so the list is read from its
    /// end for as long as the current address is a trusted proxy.
    pub fn resolve_client_address(&self, headers: &HeaderMap, peer: IpAddr) -> IpAddr {
        let values = headers.get_all(&FORWARDED_FOR).into_iter().rev();
        let mut hops = values.flat_map(|value| value.as_bytes().rsplit(|byte| *byte == b',')).map(|hop| {
            let hop = str::from_utf8(hop).ok()?.trim();
            hop.parse::<IpAddr>().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()))
        });
        let mut address = peer;
        while self.trusted_proxies.iter().any(|proxy| proxy.contains(&address)) {
            let Some(Some(hop_address)) = hops.next() else { break };
            address = hop_address.to_canonical();
        }
        address
    }

    /// Takes a token from each rate limit. The narrowest limit is checked first, so that one buyer's excess requests
    /// consume no shared tokens.
    pub fn check_rate_limits(&self, buyer: &BuyerId, address: IpAddr) -> Result<(), ApiError> {
        let client_prefix = || {
            if address.is_ipv6() {
                IpNet::new(address, IPV6_CLIENT_PREFIX_LENGTH).map_or(address, |range| range.network())
            } else {
                address
            }
        };
        let is_admitted = self.per_buyer.as_ref().is_none_or(|limiter| limiter.try_acquire(buyer))
            && self.per_address.as_ref().is_none_or(|limiter| limiter.try_acquire(client_prefix()))
            && self.total.as_ref().is_none_or(|bucket| bucket.check().is_ok());
        if is_admitted { Ok(()) } else { Err(ApiError::RateLimited) }
    }

    pub async fn run_prune_loop(&self) {
        loop {
            tokio::time::sleep(PRUNE_INTERVAL).await;
            self.per_buyer.iter().chain(&self.per_address).for_each(KeyedRateLimiter::prune);
        }
    }
}
