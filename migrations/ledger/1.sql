-- {id} is a text type that compares byte for byte, {text} a long one, and {options} the table
-- options, as each dialect spells them. Times are milliseconds since 1970, in UTC.
CREATE TABLE IF NOT EXISTS flashops_items (
    id {id} PRIMARY KEY,
    stock BIGINT NOT NULL CHECK (stock >= 0)
) {options};

CREATE TABLE IF NOT EXISTS flashops_campaigns (
    id {id} PRIMARY KEY,
    name {text},
    item {id},
    total BIGINT NOT NULL,
    remaining BIGINT NOT NULL CHECK (remaining >= 0),
    returned BIGINT NOT NULL,
    buyer_limit BIGINT NOT NULL,
    starts_ms BIGINT NOT NULL,
    ends_ms BIGINT NOT NULL,
    pay_within_ms BIGINT,
    phase VARCHAR(9) NOT NULL,
    paused INTEGER NOT NULL,
    -- The last pause set in Redis that this row has taken into account.
    halt VARCHAR(40) NOT NULL,
    -- Rises with each change of the settings.
    version BIGINT NOT NULL,
    -- Rises with each settle or release, and numbers the dues.
    mark BIGINT NOT NULL
) {options};

CREATE TABLE IF NOT EXISTS flashops_claims (
    campaign {id} NOT NULL,
    id {id} NOT NULL,
    buyer {id} NOT NULL,
    quantity INTEGER NOT NULL CHECK (quantity > 0),
    state VARCHAR(9) NOT NULL,
    settled_ms BIGINT NOT NULL,
    {claim_keys};

-- Work that a batch of claims is due: a give-back, or the end of its time to pay.
CREATE TABLE IF NOT EXISTS flashops_dues (
    campaign {id} NOT NULL,
    mark BIGINT NOT NULL,
    kind VARCHAR(9) NOT NULL,
    due_ms BIGINT NOT NULL,
    claims {text} NOT NULL,
    PRIMARY KEY (campaign, mark),
    UNIQUE (kind, due_ms, campaign, mark)
) {options};

CREATE TABLE IF NOT EXISTS flashops_blocks (
    kind VARCHAR(9) NOT NULL,
    subject {id} NOT NULL,
    added_ms BIGINT NOT NULL,
    PRIMARY KEY (kind, subject)
) {options};

CREATE TABLE IF NOT EXISTS flashops_ledger_format (
    version INTEGER PRIMARY KEY
) {options};
