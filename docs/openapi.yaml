openapi: 3.0.3
info:
  title: flashops sale API
  version: "1"
  description: >-
    What `flashops serve` answers. A refusal is `{"error": CODE}`, with a `message` where the caller must put
    something right. A 429 or 503 has `Retry-After`. Any route may answer 405, and 431 to a head of over 16 KB.
servers:
  - url: http://127.0.0.1:8080
security:
  - token: []
  - gateway: []
paths:
  /campaigns:
    get:
      operationId: listCampaigns
      summary: The current campaigns. Cacheable for a second.
      security: []
      responses:
        "200":
          description: The campaigns, in order of id.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Clock"
                  - type: object
                    required: [campaigns]
                    properties:
                      campaigns: { type: array, items: { $ref: "#/components/schemas/Campaign" } }
        "503": { $ref: "#/components/responses/Unavailable" }
  /campaigns/{campaign}:
    parameters:
      - $ref: "#/components/parameters/Campaign"
    get:
      operationId: getCampaign
      summary: One campaign. Cacheable for a second.
      security: []
      responses:
        "200":
          description: The campaign.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Clock"
                  - $ref: "#/components/schemas/Campaign"
        "404": { $ref: "#/components/responses/NotFound" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /campaigns/{campaign}/claims:
    parameters:
      - $ref: "#/components/parameters/Campaign"
    post:
      operationId: claim
      summary: Claim units for the caller.
      parameters:
        - name: Idempotency-Key
          in: header
          description: Makes a retry the same claim, on any server.
          schema: { type: string, minLength: 1, maxLength: 255 }
      requestBody:
        description: At most 4 KB. No body claims one unit.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                quantity: { type: integer, minimum: 1, maximum: 1000000, default: 1 }
      responses:
        "202":
          description: Redis holds the units. The claim is a win once its status is `unpaid` or `confirmed`.
          content: { application/json: { schema: { $ref: "#/components/schemas/Claim" } } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "408":
          description: "`timeout`: the body came too slowly."
          content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
        "409":
          description: "`sold_out`, `limit_reached`, `not_started`, `ended` or `paused`."
          content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
        "413":
          description: "`body_too_large`."
          content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
        "429":
          description: "`rate_limited`."
          content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
        "503": { $ref: "#/components/responses/Unavailable" }
  /campaigns/{campaign}/claims/{claim}:
    parameters:
      - $ref: "#/components/parameters/Campaign"
      - $ref: "#/components/parameters/Claim"
    get:
      operationId: getClaim
      summary: The status of one of the caller's claims. A service token sees anyone's, once it has settled.
      parameters:
        - name: wait
          in: query
          description: How long to wait for a queued claim to settle. More than 60 seconds counts as 60.
          schema: { type: string, example: 10s }
      responses:
        "200": { $ref: "#/components/responses/Status" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /campaigns/{campaign}/claims/{claim}/cancel:
    parameters:
      - $ref: "#/components/parameters/Campaign"
      - $ref: "#/components/parameters/Claim"
    post:
      operationId: cancel
      summary: Give up one of the caller's claims that is queued or unpaid. Safe to repeat.
      responses:
        "200": { $ref: "#/components/responses/Status" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409":
          description: "`confirmed`."
          content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
        "503": { $ref: "#/components/responses/Unavailable" }
  /campaigns/{campaign}/claims/{claim}/confirm:
    parameters:
      - $ref: "#/components/parameters/Campaign"
      - $ref: "#/components/parameters/Claim"
    post:
      operationId: confirm
      summary: Record that a settled claim is paid. Needs a token whose `role` is `service`. Safe to repeat.
      security:
        - token: []
      responses:
        "200": { $ref: "#/components/responses/Status" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409":
          description: "`released` or `rejected`: there is no order, so refund the payment."
          content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
        "503": { $ref: "#/components/responses/Unavailable" }
  /healthz:
    get:
      operationId: health
      summary: Whether this server should get traffic.
      description: >-
        It is not ready while it is stopping, or while Redis is unreachable or refuses writes. On a cluster it is
        ready if the node of any open campaign accepts writes.
      security: []
      responses:
        "200":
          description: It is ready.
          content:
            application/json:
              schema: { type: object, properties: { status: { type: string, enum: [ready] } } }
        "503": { $ref: "#/components/responses/Unavailable" }
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus text.
      description: >-
        `flashops_claims_total` and `flashops_claim_seconds` are this server's. `flashops_shop_claims_total` and
        `flashops_shop_claim_seconds` are those of all servers together, so do not sum them.
      security: []
      responses:
        "200":
          description: The metrics.
          content: { text/plain: { schema: { type: string } } }
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      bearerFormat: JWT
      description: HS256, with `exp`, and the buyer in `sub`.
    gateway:
      type: apiKey
      in: header
      name: X-Buyer
      description: The buyer, in whichever header `buyer_header` names.
  parameters:
    Campaign: { name: campaign, in: path, required: true, schema: { type: string } }
    Claim: { name: claim, in: path, required: true, schema: { type: string } }
  responses:
    Status:
      description: The claim as it now is.
      content: { application/json: { schema: { $ref: "#/components/schemas/Claim" } } }
    BadRequest:
      description: "`bad_body`, `bad_quantity`, `bad_buyer`, `bad_idempotency_key` or `bad_wait`."
      content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
    Unauthorized:
      description: "`unauthorized`."
      content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
    Forbidden:
      description: "`blocked`; or `forbidden`, without the service role."
      content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
    NotFound:
      description: "`not_found`. Another buyer's claim is not found either."
      content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
    Unavailable:
      description: >-
        `unavailable`, `not_loaded`, `overloaded` or `backlog_full`. After `unavailable` a claim may have been taken,
        so retry with the same Idempotency-Key.
      content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } }
  schemas:
    Clock:
      type: object
      required: [server_time]
      properties:
        server_time: { type: string, format: date-time }
    Campaign:
      type: object
      required: [id, status, total, starts_at, ends_at]
      properties:
        id: { type: string }
        name: { type: string, nullable: true }
        item: { type: string, nullable: true }
        status: { type: string, enum: [not_started, open, sold_out, paused, ended] }
        total: { type: integer }
        left: { type: integer, nullable: true, description: Null while Redis cannot say. }
        buyer_limit: { type: integer, nullable: true }
        starts_at: { type: string, format: date-time }
        ends_at: { type: string, format: date-time }
        pay_within_seconds: { type: integer, nullable: true }
    Claim:
      type: object
      required: [claim, status]
      properties:
        claim: { type: string, description: Also the id of its order. }
        status: { type: string, enum: [queued, unpaid, confirmed, released, rejected] }
    Refusal:
      type: object
      required: [error]
      properties:
        error: { type: string }
        message: { type: string }
