-- The row of flashops_audit with the same id has the rest of the entry.
CREATE TABLE IF NOT EXISTS flashops_audit_details (
    id VARCHAR(40) PRIMARY KEY,
    assumed VARCHAR(200) NOT NULL,
    affected_count BIGINT NOT NULL
) {options};

-- The buyers and orders that a write touched. `body` is a JSON array of [buyer, order] pairs.
-- `campaign_key` is empty for an entry that has no campaign. `shop_key` tells apart shops that share this store.
CREATE TABLE IF NOT EXISTS flashops_audit_ids (
    campaign_key VARCHAR(40) NOT NULL,
    id VARCHAR(40) NOT NULL,
    page INTEGER NOT NULL,
    shop_key VARCHAR(40) NOT NULL,
    body {text} NOT NULL,
    PRIMARY KEY (campaign_key, id, page)
) {options};

-- Remaining plus live units at the last `campaign record-total`.
CREATE TABLE IF NOT EXISTS flashops_overruled_totals (
    campaign_key VARCHAR(40) PRIMARY KEY,
    total BIGINT NOT NULL
) {options};
