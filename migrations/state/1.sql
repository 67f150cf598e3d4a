-- {text} is a long text type and {options} the table options, as each dialect spells them.
-- Keys are digests, so that no collation can make two different ids equal.
CREATE TABLE IF NOT EXISTS flashops_audit (
    id VARCHAR(40) PRIMARY KEY,
    at_ms BIGINT NOT NULL,
    operator {text} NOT NULL,
    action VARCHAR(40) NOT NULL,
    campaign {text},
    campaign_key VARCHAR(40),
    reason {text},
    before_text {text},
    after_text {text},
    outcome VARCHAR(20) NOT NULL,
    detail {text}
) {options};

CREATE TABLE IF NOT EXISTS flashops_totals (
    campaign_key VARCHAR(40) PRIMARY KEY,
    campaign {text} NOT NULL,
    total BIGINT NOT NULL
) {options};

CREATE TABLE IF NOT EXISTS flashops_releases (
    id VARCHAR(40) PRIMARY KEY,
    campaign_key VARCHAR(40) NOT NULL,
    stage VARCHAR(20) NOT NULL,
    body {text} NOT NULL
) {options};

CREATE TABLE IF NOT EXISTS flashops_discards (
    id VARCHAR(40) PRIMARY KEY,
    at_ms BIGINT NOT NULL,
    queue {text} NOT NULL,
    body {text} NOT NULL
) {options};

CREATE TABLE IF NOT EXISTS flashops_alerts (
    id VARCHAR(40) PRIMARY KEY,
    channel VARCHAR(20) NOT NULL,
    name VARCHAR(40) NOT NULL,
    subject {text} NOT NULL,
    firing INTEGER NOT NULL
) {options};

CREATE TABLE IF NOT EXISTS flashops_format (
    version INTEGER PRIMARY KEY
) {options};
